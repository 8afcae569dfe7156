"""What is decided alike for every target: fusion, the order of kernels, and buffers. Each choice has its reason."""
