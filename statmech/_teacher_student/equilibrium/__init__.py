"""The minima of a pair's free energy over all Q and R, from one state to whole curves."""
