"""Fixed points of tanh(ax), and signals in very deep tanh networks."""
