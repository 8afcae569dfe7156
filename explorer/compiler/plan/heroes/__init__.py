"""The ops that shape a kernel of their own: what each lets fusion do, and its schedule. One family a file."""

from __future__ import annotations

from importlib import import_module

from explorer.compiler.plan.heroes.table import Access, Hero, hero_of

__all__ = ["Access", "Hero", "hero_of"]

for _family in ("movement", "dot", "convolution", "linear_algebra", "scatter", "select_and_scatter", "scan", "sort"):
    import_module(f"{__name__}.{_family}")
