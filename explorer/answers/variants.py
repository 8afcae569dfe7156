"""The same input through the same compiler, with other options or targets."""

from __future__ import annotations

from collections.abc import Sequence

from explorer.answers.exploration import Exploration
from explorer.base.targets import Target
from explorer.runtime.compilation import CompilerSettings

_MOST_KEPT = 16


def variant(exploration: Exploration, targets: Sequence[Target], changes: CompilerSettings) -> Exploration:
    """With no targets, they stay. The latest variants are kept, so that going back to one costs nothing."""
    compilation, original = exploration.compilation, exploration.original or exploration
    targets, settings = list(targets or compilation.targets), compilation.settings_with(changes)
    for known in (original, *original.variants):
        if known.compilation.targets == targets and known.compilation.settings == settings:
            return known
    made = original.with_compilation(compilation.recompile(targets, settings))
    made.original = original
    original.variants[:] = [*original.variants[1 - _MOST_KEPT :], made]
    return made
