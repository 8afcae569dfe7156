"""The magics, the widget and the server extension."""
