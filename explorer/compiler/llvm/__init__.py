"""Loops to LLVM IR as text, and LLVM itself: compiling in worker processes, loading in this one."""
