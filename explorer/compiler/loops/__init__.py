"""The loop language, shared by CPU and GPU: IR, builder, printer, vectoriser and maths functions."""
