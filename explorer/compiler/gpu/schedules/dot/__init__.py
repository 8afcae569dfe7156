"""Dots and convolutions on a GPU."""
