"""The initialization schemes: their one registry, and their weights in NumPy."""
