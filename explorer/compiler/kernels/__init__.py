"""What the schedules of the CPU and the GPU share, by family of kernel."""
