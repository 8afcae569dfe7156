"""From an op to the user's line of Python, and the source that a module was traced from. Start at user_lines.py."""
