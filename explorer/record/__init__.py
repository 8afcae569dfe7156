"""What a compilation was and what was measured, as plain data, and its saved form. It knows no compiler."""
