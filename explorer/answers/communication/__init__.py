"""What the devices of a sharded program send to each other, and why."""
