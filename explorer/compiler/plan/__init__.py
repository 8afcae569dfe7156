"""The decisions: fusion, schedules and buffers. Each is plain data, with its reason."""
