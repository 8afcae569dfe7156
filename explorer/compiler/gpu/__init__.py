"""Code for a GPU: its schedules, and the program that launches it."""
