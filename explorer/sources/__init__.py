"""One reader for each thing that a user can bring."""
