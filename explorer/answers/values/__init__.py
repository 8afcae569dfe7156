"""Is it right? ReferenceRuns of the reference interpreter that look at what each op makes."""
