"""HLO and plan to loops. It obeys the plan, and decides nothing."""
