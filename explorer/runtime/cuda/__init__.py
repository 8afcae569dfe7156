"""NVIDIA's tools and drivers, and the simulator behind the same interface."""
