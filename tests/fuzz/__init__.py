"""Random modules, and the checks that they are put to. docs/internals/testing.md has the method."""
