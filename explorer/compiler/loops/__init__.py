"""The loop language, shared by CPU and GPU: IR, builder, printer, verifier, vectoriser and maths functions."""
