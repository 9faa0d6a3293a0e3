"""The free energies, their stationary states and their stability."""
