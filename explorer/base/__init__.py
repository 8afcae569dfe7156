"""What every other folder may use: errors, element types, options, provenance, symbolic sizes, units and files."""
