"""Native code on the cores of this machine."""
