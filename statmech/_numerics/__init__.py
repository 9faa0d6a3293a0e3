"""Roots, quadrature, and the arithmetic that serves floats and mpmath alike."""
