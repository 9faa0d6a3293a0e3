"""Real committee machines, to set against the theory."""
