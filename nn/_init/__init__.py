"""Initializers for torch tensors and models."""
