"""What is known of each array before any data are chosen, worked out from the parameters to the results."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from explorer.reference.made_up.flow import DataFlow, FlowNode

INF = math.inf
TINY = 1e-12  # the lower bound of what is above zero
_TERMS_OF_A_LOOP = 8

_RANGES = {
    **dict.fromkeys(["tanh", "erf", "sine", "cosine", "sign"], (-1.0, 1.0)),
    **dict.fromkeys(["exponential", "rsqrt"], (TINY, INF)),
    **dict.fromkeys(["atan2", "asin"], (-math.pi, math.pi)),
    "logistic": (TINY, 1.0),
    "exponential-minus-one": (TINY - 1, INF),
    "cosh": (1.0, INF),
    "acos": (0.0, math.pi),
    "acosh": (0.0, INF),
}
ROUNDINGS = frozenset(["convert", "floor", "ceil", "round-nearest-afz", "round-nearest-even"])


@dataclass(slots=True)
class Estimate:
    low: float = -INF  # bounds that hold whatever the data are
    high: float = INF
    size: float = 1.0  # the usual magnitude, if the data are standard normal
    depth: int = 0  # the number of computing ops since the data
    terms: float = 1  # how many arrays were added up to give it
    is_fixed: bool = False  # no data that are made up reach it
    is_pooled: bool = False  # it is a sum or a mean, or a product of them

    @property
    def is_bounded(self) -> bool:
        return self.low > -INF and self.high < INF


def estimates_of(flow: DataFlow) -> dict[FlowNode, Estimate]:
    known: dict[FlowNode, Estimate] = {}
    for node in flow.nodes:
        known[node] = found = _estimate(flow, node, known)
        if node.shape.dtype.kind == "pred":
            found.low, found.high = 0, 1
        elif node.shape.dtype.kind == "unsigned":
            found.low = max(found.low, 0)
        if math.isnan(found.low) or math.isnan(found.high):
            found.low, found.high = -INF, INF
        found.size = max(min(found.size, max(-found.low, found.high), 1e100), 1e-100)
    return known


def summed(flow: DataFlow, node: FlowNode) -> int:
    """How many elements, or products of them, make one element of a reduction or a contraction."""
    op = node.op
    if node.opcode == "dot":
        dims = [op.operands[0].dims[d] for d in op["lhs_contracting_dims"]]
    elif node.opcode == "convolution":
        dims = [size for d, size in enumerate(op.operands[1].dims) if d != op["dim_labels"].kernel_output]
    elif node.opcode == "reduce":
        dims = [op.operands[0].dims[d] for d in op["dimensions"]]
    elif node.opcode == "reduce-window":
        dims = [window.size for window in op["window"]]
    elif node.opcode == "fft" and op["fft_type"] in ("FFT", "RFFT"):
        dims = list(op["fft_length"])
    else:
        dims = []
    return max(math.prod(map(flow.extent, dims)), 1)


def is_square(node: FlowNode) -> bool:
    return node.opcode == "multiply" and node.inputs[0] is node.inputs[1]


def _estimate(flow: DataFlow, node: FlowNode, known: dict[FlowNode, Estimate]) -> Estimate:
    if node.opcode == "constant":
        return _of_constant(node)
    if node.opcode == "iota":
        last = max(flow.extent(node.shape.dims[node.op["iota_dimension"]]) - 1, 0)
        return Estimate(0, last, last / 2, is_fixed=True)
    if node.opcode == "parameter" or not node.inputs:
        return Estimate(size=4 if node.shape.dtype.is_integer else 1)
    if node.later:
        return Estimate(size=INF, depth=known[node.inputs[0]].depth + 2, terms=_TERMS_OF_A_LOOP)
    if moved := [known[each] for each in node.moved]:
        # A mask's -1e9 and a filling NaN say nothing about the data.
        varying = [each for each in moved if not each.is_fixed] or moved
        return Estimate(
            min(each.low for each in moved),
            max(each.high for each in moved),
            max(each.size for each in varying),
            max(each.depth for each in moved),
            max(each.terms for each in moved),
            all(each.is_fixed for each in moved),
            all(each.is_pooled for each in varying),
        )
    inputs = [known[each] for each in node.inputs]
    count = summed(flow, node)
    found = Estimate(*_bounds(node, inputs, count), _size(node, inputs, count), max(x.depth for x in inputs) + 1)
    found.is_fixed = all(each.is_fixed for each in inputs)
    if node.opcode in ("add", "subtract"):
        found.terms = min(sum(each.terms for each in inputs if not each.is_fixed), 1e4) or 1
    elif node.opcode == "convert" and node.inputs[0].shape.dtype.is_float:
        found.depth, found.terms = inputs[0].depth, inputs[0].terms
    scales = node.opcode in ("multiply", "divide", "convert", "power")
    found.is_pooled = count > 1 or (scales and all(each.is_pooled or each.is_fixed for each in inputs))
    return found


def _of_constant(node: FlowNode) -> Estimate:
    literal = node.op["literal"]
    if not isinstance(literal, np.ndarray):
        return Estimate()
    if not literal.nbytes or node.shape.dtype.is_complex:
        return Estimate(is_fixed=True)
    with np.errstate(all="ignore"):
        low, high = float(literal.min()), float(literal.max())
    if math.isnan(low):
        return Estimate(INF, -INF, is_fixed=True)  # no bound at all, so that a select takes its other side's
    return Estimate(low, high, max(-low, high), is_fixed=True)


def _span(values: Iterable[float]) -> tuple[float, float]:
    numbers = [0.0 if math.isnan(value) else value for value in values]  # zero times an infinite bound
    return min(numbers), max(numbers)


def _bounds(node: FlowNode, inputs: list[Estimate], count: int) -> tuple[float, float]:
    opcode, a, b = node.opcode, inputs[0], inputs[min(1, len(inputs) - 1)]
    is_integer = node.shape.dtype.is_integer
    if opcode == "exponential" and a.high <= 0:
        return TINY, 1.0
    if opcode in _RANGES:
        return _RANGES[opcode]
    if opcode == "abs" or is_square(node) or (opcode == "power" and b.low == b.high == 2):
        least, most = max(a.low, -a.high, 0 if is_integer else TINY), max(-a.low, a.high)
        return (least, most) if opcode == "abs" else (max(least * least, min(least, TINY)), most * most)
    if opcode in ROUNDINGS:
        rounds = opcode != "convert" or is_integer
        return (float(np.floor(a.low)), float(np.ceil(a.high))) if rounds else (a.low, a.high)
    if opcode == "negate":
        return -a.high, -a.low
    if opcode == "add":
        return a.low + b.low, a.high + b.high
    if opcode == "subtract":
        return a.low - b.high, a.high - b.low
    if opcode in ("multiply", "dot", "convolution"):
        return _span(count * x * y for x in (a.low, a.high) for y in (b.low, b.high))
    if opcode == "divide" and (b.low > 0 or b.high < 0):
        return _span(x / y for x in (a.low, a.high) for y in (b.low, b.high))
    if opcode in ("maximum", "minimum"):
        pick = max if opcode == "maximum" else min
        return pick(a.low, b.low), pick(a.high, b.high)
    if opcode == "clamp":
        return min(max(a.low, b.low), inputs[2].low), min(max(a.high, b.high), inputs[2].high)
    if opcode == "sqrt":
        return math.sqrt(max(a.low, 0)), math.sqrt(max(a.high, 0))
    if opcode == "power" and a.low >= 0:
        return min(a.low, TINY), INF
    if opcode == "remainder" and b.low > 0:
        return (0 if a.low >= 0 else is_integer - b.high), b.high - is_integer
    if opcode == "and" and max(a.low, b.low) >= 0:
        return 0, min(each.high for each in inputs if each.low >= 0)
    if opcode in ("reduce", "reduce-window") and node.combiner == "add":
        return min(a.low, count * a.low) + b.low, max(a.high, count * a.high) + b.high
    if opcode == "log" and a.low >= 1:
        return math.log(a.low), INF
    if opcode == "log-plus-one" and a.low >= 0:
        return min(a.low, TINY), a.high
    return -INF, INF


def _size(node: FlowNode, inputs: list[Estimate], count: int) -> float:
    opcode, a, b = node.opcode, inputs[0], inputs[min(1, len(inputs) - 1)]
    if opcode in ("add", "subtract"):
        return math.hypot(a.size, b.size)
    if is_square(node):
        return 2 * a.size**2
    if opcode in ("multiply", "dot", "convolution"):
        return a.size * b.size * (count if min(a.low, b.low) >= 0 else math.sqrt(count))
    if opcode in ("reduce", "reduce-window", "fft"):
        return a.size * (count if a.low >= 0 or a.high <= 0 else math.sqrt(count))
    if opcode == "divide":
        return a.size / b.size
    if opcode in ("sqrt", "rsqrt"):
        return math.pow(a.size, 0.5 if opcode == "sqrt" else -0.5)
    if opcode == "power":
        return math.exp(min(math.log(2 * a.size) * (b.high if b.low == b.high else 2), 200))
    if opcode in ("exponential", "exponential-minus-one", "sinh", "cosh"):
        return math.exp(1.5 * min(a.size, 1.5))  # `needs` sees to it that the operand is no larger
    if opcode in ("log", "log-plus-one"):
        return 1 + abs(math.log(a.size))
    return max(each.size for each in [x for x in inputs if not x.is_fixed] or inputs)
