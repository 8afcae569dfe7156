"""What changed? Two compilations side by side."""
