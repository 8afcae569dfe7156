"""What users call: `explore`, `compile` and `compare`, and the objects that they return."""
