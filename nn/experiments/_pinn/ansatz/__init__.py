"""How a network's output becomes u: in which units, and with which conditions built in."""
