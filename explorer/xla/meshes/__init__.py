"""The same program for a mesh of other sizes. XLA partitions it, as it does any other."""
