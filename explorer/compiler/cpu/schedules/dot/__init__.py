"""Dots and convolutions on a CPU. Each sum is taken in an order that the shape and the vector width alone fix."""
