"""Code for a CPU: its schedules, and how it is linked and called."""
