"""Is it right? Runs of the reference interpreter that look at what each op makes."""
