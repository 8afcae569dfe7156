"""sort and topk on a CPU."""
