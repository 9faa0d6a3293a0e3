"""From stationary states to branches and transitions."""
