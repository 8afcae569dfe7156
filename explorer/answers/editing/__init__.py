"""Running a program with one kernel's code edited, against the same program as it was."""
