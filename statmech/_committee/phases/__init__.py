"""Phase diagrams: the transition over a grid of parameters."""
