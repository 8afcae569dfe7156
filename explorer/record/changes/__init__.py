"""What changed from one stage to the next: diffs of listings, and the history of each instruction."""
