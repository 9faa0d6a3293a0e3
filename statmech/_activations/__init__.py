"""Activation functions: the base class, the built-in ones, and a user's own."""
