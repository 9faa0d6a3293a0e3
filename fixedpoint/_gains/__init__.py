"""The gains a_i of D + Z, in one layer and along a propagation."""
