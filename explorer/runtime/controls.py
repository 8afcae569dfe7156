"""The options and targets that a compiler offers for another compilation of the same input."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

Setting = bool | int | float | str | None
"""None leaves the choice to the compiler."""


class Switch(NamedTuple):
    option: str
    label: str
    help: str
    values: Sequence[Setting] = (False, True)
    applies_to: str = ""  # "cpu" or "gpu", if not to both
    unit: str = ""


class Controls(NamedTuple):
    switches: Mapping[Switch, Setting]  # each with its present value
    pass_option: str  # the option that lists the passes to leave out
    passes: Mapping[str, str]  # each with why it must stay, or "" if it need not
    disabled: Collection[str]
    target_menus: Mapping[str, Sequence[str | None]]  # by label; a compilation has one target from each
    gpu_at_hand: str | None = None  # which of the architectures in the menus the compiler can run on
    can_partition: bool = False  # and so take another mesh
