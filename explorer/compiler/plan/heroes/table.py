"""What a hero is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from explorer.base.options import Options
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan.schedule import Schedule
from explorer.hlo.ir import Instruction

if TYPE_CHECKING:
    from explorer.compiler.plan.facts import Fusion


class Access(Enum):
    """How a hero reads an operand, which decides what may be fused into it."""

    ONCE = auto()  # each element once: any elemental op
    MANY = auto()  # over and over: only ops that cost nothing
    MEMORY = auto()  # through a pointer: none, so it is a parameter of the fusion
    IN_PLACE = auto()  # the same, and its buffer is that of the result; such operands come first, in order


@dataclass(frozen=True, slots=True)
class Hero:
    schedule: Callable[[Fusion, Machine, Options], Schedule]
    access: Callable[[Instruction, int], Access]
    applies: Callable[[Instruction], bool] = lambda op: True  # where it does not, the op is elemental
    has_epilogue: bool = False  # elementwise ops that follow may run in its kernel
    ends_elemental: bool = False  # its last launch can give any element, so a slice or the like may follow too


HEROES: dict[str, Hero] = {}


def hero_of(op: Instruction) -> Hero | None:
    hero = HEROES.get(op.opcode)
    return hero if hero and hero.applies(op) else None
