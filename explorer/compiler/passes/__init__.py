"""HLO to HLO, one pass a file. `driver.py` runs them and keeps the provenance."""
