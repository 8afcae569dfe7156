"""The CPU's schedules, each beside its code. The back end finds every function here that is marked with `takes`."""
