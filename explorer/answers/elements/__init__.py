"""Which elements of its operands each element of a result reads, and which thread or lane computes it."""
