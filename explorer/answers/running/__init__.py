"""Running a program: its result, its times, and the simulator's counters."""
