"""Gaussian averages and kernels: all that a solver sees of an activation."""
