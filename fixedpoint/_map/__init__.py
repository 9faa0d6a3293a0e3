"""The map x → tanh(ax): its fixed point ξ_a and its orbits."""
