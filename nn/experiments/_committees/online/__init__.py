"""Real online gradient descent on real weight vectors. It uses nothing of the equations."""
