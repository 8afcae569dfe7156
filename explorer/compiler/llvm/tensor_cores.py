"""The instructions in which a warp's registers together hold a matrix. The loops call them by their PTX names."""

from __future__ import annotations

from collections.abc import Sequence

from explorer.compiler.llvm.writer import Operand, Writer

_PAIR = "<2 x half>"
_RESULTS = 4
# Each one's intrinsic, and the type of its results.
INSTRUCTIONS = {
    "ldmatrix.x4": ("ldmatrix.sync.aligned.m8n8.x4.b16.p3", "i32"),
    "ldmatrix.x4.trans": ("ldmatrix.sync.aligned.m8n8.x4.trans.b16.p3", "i32"),
    "mma.m16n8k8.f16": ("mma.m16n8k8.row.col.f32.f32", "float"),
    "mma.m16n8k16.f16": ("mma.m16n8k16.row.col.f32.f32", "float"),
    "mma.m16n8k16.bf16": ("mma.m16n8k16.row.col.bf16", "float"),
}


def write(w: Writer, name: str, args: Sequence[Operand]) -> list[Operand]:
    """Pairs of narrow floats come as 32-bit integers."""
    intrinsic, element = INSTRUCTIONS[name]
    if name.endswith(".f16"):
        args = [*(w.cast("bitcast", pair, _PAIR) for pair in args[:-_RESULTS]), *args[-_RESULTS:]]
    results = w.call(f"{{{', '.join([element] * _RESULTS)}}}", f"llvm.nvvm.{intrinsic}", *args)
    return [w.let(element, f"extractvalue {results}, {k}") for k in range(_RESULTS)]
