"""What the schedules of the CPU and the GPU share, by family of kernel. Nothing here asks which machine it is for."""
