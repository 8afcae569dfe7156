"""What `Trace.assert_no_worse_than` and `Trace.save_baseline` do."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from explorer.answers.exploration import Exploration, open_exploration
from explorer.answers.guard import checking
from explorer.answers.guard.baseline import Baseline, baseline_at, write_baseline
from explorer.answers.guard.results import CheckOutcome
from explorer.answers.guard.taking import facts_to_check
from explorer.base.errors import HloError
from explorer.base.files import check_output, path_in
from explorer.sources.keywords import Keywords

_USERS_FRAME = 3  # above this file's function and the method


def checked_against(new: Exploration, old: object, margins: checking.Margins, allow: Collection[str]) -> CheckOutcome:
    """A check that passes has no other way to be heard than a warning."""
    checking.check_limits(margins, kinds := [allow] if isinstance(allow, str) else allow)
    found = checking.check(new, _opened(old, new.compilation.module.name), margins, kinds)
    if found.passes and found.caveats:
        warnings.warn(" ".join([found.summary, *found.caveats]), stacklevel=_USERS_FRAME)
    return found


def _opened(old: object, namesake: str) -> Exploration | Baseline:
    if isinstance(old, Exploration):
        return old
    if (path := path_in(old)) and path.suffix == ".json" and not os.path.lexists(path):
        raise HloError(f"there is no file {path}", hint="trace.save_baseline(path) writes a first baseline.")
    return (path and baseline_at(path)) or open_exploration(old, (), replace(Keywords.parse(), namesake=namesake))


def save_baseline(exploration: Exploration, path: Path, with_time: bool) -> None:
    check_output(path, [exploration.compilation.module.read_from])
    write_baseline(facts_to_check(exploration, with_time).baseline, path)
