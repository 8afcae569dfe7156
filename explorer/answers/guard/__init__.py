"""Is a program worse than it was? Baselines, their file, and the check against one."""
