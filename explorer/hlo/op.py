"""What one row of the op table holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from explorer.base.errors import did_you_mean
from explorer.base.units import counted
from explorer.hlo.attributes import Kind, Undefined
from explorer.hlo.rules.check import Check, Fault, RuleOperand, Sizes
from explorer.hlo.shapes import Shape

Category = Literal[
    "source",
    "elementwise",
    "movement",
    "reduction",
    "contraction",
    "control",
    "structure",
    "library",
    "outside",
    "other",
]
REQUIRED: Any = object()


@dataclass(frozen=True, slots=True)
class Attribute:
    kind: Kind
    default: Any = REQUIRED


@dataclass(frozen=True)
class Op:
    name: str
    category: Category
    arity: tuple[int, int | None]  # the fewest operands and the most, if there is a limit
    rule: Callable[[Check], Shape]
    help: str
    cost: int  # about how many machine instructions one element takes, for the passes to weigh
    attributes: Mapping[str, Attribute]

    @cached_property
    def defaults(self) -> Mapping[str, Any]:
        return {name: a.default for name, a in self.attributes.items() if a.default is not REQUIRED}

    def infer(
        self, operands: Sequence[RuleOperand], attributes: Mapping[str, Any], declared: Shape | None, sizes: Sizes
    ) -> Shape:
        """The shape of the result. Raises a Fault if the operands or attributes are wrong, or `declared` is."""
        least, most = self.arity
        if len(operands) < least or (most is not None and len(operands) > most):
            wanted = f"{'at least ' if most is None else ''}{counted(least, 'operand')}"
            raise Fault(f"{self.name} takes {wanted}, but has {len(operands)}")
        for name, attribute in self.attributes.items():
            if attribute.default is REQUIRED and name not in attributes:
                typo = did_you_mean(name, attributes.keys() - self.attributes.keys())
                hint = f"{'Check the spelling' if typo else 'Add it'}, as in: {name}={attribute.kind.example}"
                raise Fault(f"{self.name} needs {name}=", None, hint)
            if isinstance(value := attributes.get(name), Undefined):
                example = "{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = add(a, b) }"
                hint = value.hint or f"Define it, as in: {value.name} {example}"
                raise Fault(f"no computation is named {value.name}", name, hint)
        check = Check(self.name, operands, {**self.defaults, **attributes}, declared, sizes)
        shape = self.rule(check)
        if declared is not None and shape is not declared and not check.same_shape(shape, declared):
            raise Fault(f"{self.name} gives {shape} here, but {declared} is written", "shape", f"Write {shape}.")
        return shape
