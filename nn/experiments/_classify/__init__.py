"""Initializers compared by training, and the data sets for it."""
