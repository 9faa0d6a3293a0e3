"""Activations, their Gaussian kernels, and the statistical mechanics of soft committee machines."""
