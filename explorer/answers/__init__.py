"""One question a file or a folder, each with a typed result and no user interface."""
