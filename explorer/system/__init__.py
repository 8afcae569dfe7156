"""The operating system and C: worker processes, interrupts, forks, free memory and function pointers."""
