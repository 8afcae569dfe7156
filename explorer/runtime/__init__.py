"""The host's side of a run: arguments, timing, threads and CUDA's drivers."""
