"""HLO to loops: what one element of each op is, how a schedule builds a kernel, and the host program."""
