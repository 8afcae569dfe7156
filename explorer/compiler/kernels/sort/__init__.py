"""sort and topk. Both put small records in order, and then fetch each result from the position in its record."""
