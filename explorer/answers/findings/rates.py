"""How long a kernel takes when nobody has timed it. docs/reference/findings.md says how near that comes."""

from __future__ import annotations

from typing import NamedTuple

from explorer.answers.communication.listing import LINK_SPEED
from explorer.base.targets import TPU, Target
from explorer.hlo.ir import Instruction
from explorer.hlo.python_callbacks import is_callback
from explorer.record.attribution.shares import FUNCTIONS
from explorer.record.measurements import StoredTiming
from explorer.record.memory import AssumedSizes
from explorer.record.record import Kernel, Record

_PRODUCTS = ("dot", "convolution", "ragged-dot", "scaled-dot", "custom-call")
_FOR_A_FUNCTION = 10  # further operations, for one such as exp
_CONVOLUTION_ON_A_CPU = 1.5  # times as long as a product of as much work


class Rates(NamedTuple):
    """Each a second. They are on the fast side, so that a claim in seconds leans low."""

    name: str
    bytes: float
    flops: float
    products: float  # the operations of matrix products
    comparisons: float  # of a sort
    launch: float  # seconds
    callback: float  # seconds, for one call of Python
    collective: float  # seconds, however little it sends
    link: float  # the bytes that one device sends
    least_seconds: float  # of a saving that is worth telling

    @property
    def is_cpu(self) -> bool:
        return self.name == _CPU.name

    def seconds(self, moved: float, flops: float, products: float) -> float:
        return max(moved / self.bytes, flops / self.flops + products / self.products)


_CPU = Rates("a CPU", 30e9, 20e9, 150e9, 0.12e9, 0.3e-6, 100e-6, 100e-6, 2e9, 100e-6)
_GPU = Rates("a GPU", 2e12, 20e12, 300e12, 200e9, 3e-6, 100e-6, 5e-6, LINK_SPEED, 20e-6)
_TPU = Rates("a TPU", 1.6e12, 5e12, 400e12, 50e9, 1e-6, 100e-6, 5e-6, LINK_SPEED, 20e-6)


def rates_for(record: Record, timing: StoredTiming | None) -> Rates:
    target = Target.recorded(timing["target"] if timing else next(iter(record.targets), "cpu"))
    return _TPU if target.kind == TPU.kind else _GPU if target.on_gpu or target.kind in ("gpu", "sim") else _CPU


def nominal_seconds(kernel: Kernel, op: Instruction | None, rates: Rates, sizes: AssumedSizes) -> float:
    """Of one launch. Work that cannot be counted, as that of a foreign function, takes no time."""
    flops, moved = (0 if count is None else sizes.of(count) for count in (kernel.flops, kernel.bytes))
    members = [op, *(op.called[0].instructions if op.opcode == "fusion" else ())] if op else []
    opcodes = {each.opcode for each in members}
    if op and is_callback(op):
        return rates.callback + rates.seconds(moved, 0, 0)
    if "sort" in opcodes:
        return rates.launch + flops / rates.comparisons
    if not opcodes.isdisjoint(_PRODUCTS) and kernel.library != "LAPACK":
        slowness = _CONVOLUTION_ON_A_CPU if rates.is_cpu and "convolution" in opcodes else 1
        return rates.launch + rates.seconds(moved, 0, slowness * flops)
    functions = sum(sizes.of(each.array.size) for each in members if each.opcode in FUNCTIONS)
    return rates.launch + rates.seconds(moved, flops + _FOR_A_FUNCTION * min(functions, flops), 0)
