"""Dots and convolutions, both seen as a contraction."""
