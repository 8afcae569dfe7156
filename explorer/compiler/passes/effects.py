"""Which instructions do more than compute their result."""

from __future__ import annotations

from explorer.hlo.ir import Computation, Instruction, Module
from explorer.reference.host_io import EXCHANGE_TARGET

_SEEN_OUTSIDE = frozenset({"infeed", "outfeed", "send", "recv"})
RANDOM = frozenset({"rng", "rng-get-and-update-state"})


def is_random(module: Module) -> bool:
    return any(op.opcode in RANDOM for op in module.instructions)


class Effects:
    def __init__(self) -> None:
        self._must_run: dict[Computation, bool] = {}
        self._varies: dict[Computation, bool] = {}

    def must_run(self, op: Instruction) -> bool:
        """Whether it stays even if nothing uses its result."""
        if op.opcode == "custom-call":
            return bool(op["custom_call_has_side_effect"]) or op["custom_call_target"] == EXCHANGE_TARGET
        for callee in op.called:
            if callee not in self._must_run:
                self._must_run[callee] = any(map(self.must_run, callee.instructions))
        return op.opcode in _SEEN_OUTSIDE or any(self._must_run[callee] for callee in op.called)

    def varies(self, op: Instruction) -> bool:
        """Whether running it twice differs from running it once."""
        for callee in op.called:
            if callee not in self._varies:
                self._varies[callee] = any(map(self.varies, callee.instructions))
        return op.opcode in RANDOM or self.must_run(op) or any(self._varies[callee] for callee in op.called)
