"""What the passes of either compiler did, from a record alone."""
