"""Our own compiler. `pipeline.py` shows it from top to bottom."""
