"""Signals in deep networks, propagated and predicted."""
