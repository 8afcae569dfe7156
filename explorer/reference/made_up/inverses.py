"""What an op's operands should be, for its result to lie in a range or to stay small.

These are rules of thumb that suit most programs. Where an op has none, its operands are left as they are.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from explorer.reference.made_up.estimates import INF, ROUNDINGS, TINY, Estimate, is_square, summed
from explorer.reference.made_up.flow import DataFlow, FlowNode

Ranges = list[tuple[FlowNode, float, float]]

_ALMOST_ZERO = 1e-6  # a lower bound under this only says that a value is not zero
_GAP = 2.0  # for a - b to be positive, a lies above this and b below, which leaves b room to be positive too
_KEEP_THE_SIGN = frozenset(["tanh", "erf", "sign", "cbrt", "sinh", "asinh", "asin", "atanh", "exponential-minus-one"])
_NO_LARGER = _KEEP_THE_SIGN | ROUNDINGS | {"negate", "abs", "maximum", "minimum", "clamp", "complex", "imag"}


def operand_ranges(
    flow: DataFlow, known: Mapping[FlowNode, Estimate], node: FlowNode, low: float, high: float
) -> Ranges:
    opcode, inputs = node.opcode, node.inputs
    if not inputs:
        return []
    x = inputs[0]
    if opcode in ROUNDINGS:
        rounds = opcode != "convert" or node.shape.dtype.is_integer
        return [(x, math.ceil(low) if rounds and abs(low) < INF else low, high)]
    if opcode == "negate":
        return [(x, -high, -low)]
    if opcode == "abs" or is_square(node) or (opcode == "power" and known[inputs[1]].low == known[inputs[1]].high == 2):
        least, most = (max(bound, 0) ** (1 if opcode == "abs" else 0.5) for bound in (low, high))
        is_nonzero_enough = low < _ALMOST_ZERO and not x.origin.shape.dtype.is_integer
        return [(x, -most if is_nonzero_enough or low <= 0 else least, most)]
    if opcode in ("add", "subtract"):
        return _of_a_sum(known, node, low, high)
    if opcode in ("multiply", "dot", "convolution"):
        count = summed(flow, node)
        return _of_a_product(known, x, inputs[1], low / count, high / count)
    if opcode == "divide":
        return _of_a_quotient(known[inputs[1]], x, inputs[1], low, high)
    if opcode in ("reduce", "reduce-window"):
        count = summed(flow, node) if node.combiner == "add" else 1
        return [(x, low / count, high / count)]
    if opcode in ("maximum", "minimum", "clamp"):
        return [(each, low, high) for each in (inputs[1:2] if opcode == "clamp" else inputs)]
    if opcode == "sqrt":
        return [(x, max(low * low, TINY) if low > 0 else 0, high * high)]
    if opcode == "exponential":
        return [(x, math.log(low) if low > _ALMOST_ZERO else -INF, math.log(high) if high > 0 else INF)]
    if opcode in ("log", "log-plus-one"):
        least, most = (math.exp(bound) if bound < 80 else INF for bound in (low, high))
        return [(x, least - (opcode != "log"), most - (opcode != "log"))]
    if opcode in ("sine", "cosine") and low >= 0:
        return [(x, 0, math.pi) if opcode == "sine" else (x, -math.pi / 2, math.pi / 2)]
    if opcode in _KEEP_THE_SIGN:
        return [(x, low, high)]
    if opcode == "remainder" and low >= 0:
        return [(x, 0, INF)]
    if opcode == "power" and known[inputs[1]].is_fixed and known[inputs[1]].low > 0:
        root = min(1 / known[inputs[1]].high, 1)
        return [(x, math.copysign(abs(low) ** root, low), math.copysign(abs(high) ** root, high))]
    if opcode == "power" and high <= 1:  # a decay, such as Adam's
        return [(x, 0, 1), (inputs[1], TINY, INF)]
    return []


def _of_a_sum(known: Mapping[FlowNode, Estimate], node: FlowNode, low: float, high: float) -> Ranges:
    x, y = node.inputs
    a, b = known[x], known[y]
    is_difference = node.opcode == "subtract"
    b_low, b_high = (-b.high, -b.low) if is_difference else (b.low, b.high)

    def second(least: float, most: float) -> tuple[FlowNode, float, float]:
        return (y, -most, -least) if is_difference else (y, least, most)

    # An operand that is bounded on the sides that matter leaves the rest of the range to the other.
    if b.is_fixed or (b.is_bounded and not a.is_fixed):
        return [(x, _less(low, b_low), _less(high, b_high))]
    if a.is_fixed or a.is_bounded:
        return [second(_less(low, a.low), _less(high, a.high))]
    if is_difference and high == INF:
        is_variance = a.low >= 0 and b.low >= 0 and b.is_pooled  # mean(x*x) - mean(x)**2 is not negative anyway
        return [] if is_variance else [(x, low + _GAP, INF), (y, -INF, _GAP)]
    if high == INF and max(a.low, b_low) > -INF:
        return [(x, low - b_low, INF)] if b_low > -INF else [second(low - a.low, INF)]
    return [(x, low / 2, high / 2), second(low / 2, high / 2)]


def _less(bound: float, other: float) -> float:
    return bound if math.isinf(bound) or math.isinf(other) else bound - other


def _of_a_product(known: Mapping[FlowNode, Estimate], x: FlowNode, y: FlowNode, low: float, high: float) -> Ranges:
    if known[x].is_fixed or (known[x].is_bounded and not known[y].is_bounded) or known[x].high <= 0:
        x, y = y, x
    factor = known[y]
    if factor.high <= 0:
        low, high = -high, -low
    most = max(-factor.low, factor.high)
    if 0 < most < INF and (factor.is_fixed or factor.low >= 0 or factor.high <= 0):
        return [(x, low / most, high / most)]
    if factor.is_fixed:
        return [(x, low, high)]
    if low >= 0 or high <= 0:
        least, most = sorted(math.sqrt(abs(bound)) for bound in (low, high))
        least = min(least, TINY) if least <= _ALMOST_ZERO else least
        return [(x, least, most) if low >= 0 else (x, -most, -least), *([(y, least, most)] if factor.high > 0 else [])]
    most = math.sqrt(min(-low, high))
    return [(x, -most, most), (y, -most, most)]


def _of_a_quotient(divisor: Estimate, x: FlowNode, y: FlowNode, low: float, high: float) -> Ranges:
    """The division itself asks for a positive divisor."""
    if divisor.high <= 0:
        low, high = -high, -low
    least = min(abs(divisor.low), abs(divisor.high))
    if divisor.is_fixed and 0 < least < INF:
        return [(x, low * least, high * least)]
    only_a_sign = all(math.isinf(bound) or abs(bound) < 1e-3 for bound in (low, high))
    return [(x, low, high)] if only_a_sign else [(x, low, high), (y, 0, 1) if low > 1e-3 else (y, 1, INF)]


def operand_sizes(
    flow: DataFlow, known: Mapping[FlowNode, Estimate], node: FlowNode, size: float, is_positive: bool
) -> list[tuple[FlowNode, float]]:
    """Terms of one sign add up faster than those that cancel."""
    opcode, inputs = node.opcode, node.inputs
    if not inputs:
        return []
    x, count = inputs[0], summed(flow, node)
    if opcode in _NO_LARGER:
        return [(each, size) for each in inputs]
    if opcode in ("add", "subtract"):
        return [(each, size * math.sqrt(min(known[each].terms / known[node].terms, 1))) for each in inputs]
    if is_square(node):
        return [(x, math.sqrt(size) / 2)]  # its largest elements grow faster than its usual ones
    one_sign = is_positive or known[node].low >= 0 or known[node].high <= 0
    size /= count if one_sign else math.sqrt(count)
    if opcode == "dot" and x is inputs[1]:
        return [(x, math.sqrt(size))]
    if opcode in ("multiply", "dot", "convolution"):
        # Weights are nearer to the parameters than activations. Scaling them keeps every layer of a chain near 1.
        other, weights = sorted(inputs, key=lambda each: (not known[each].is_fixed, -known[each].depth))
        if known[other].is_fixed:
            return [(weights, size / known[other].size)]
        return [(other, 1.0), (weights, size)]
    if opcode == "fft" or (opcode in ("reduce", "reduce-window") and node.combiner == "add"):
        return [(x, size)]
    if opcode == "divide":
        return [(x, size * (known[inputs[1]].size if known[inputs[1]].is_fixed else 1))]
    if opcode == "sqrt":
        return [(x, size * size)]
    if opcode == "power" and known[inputs[1]].low >= 1:
        return [(x, math.pow(size, 1 / known[inputs[1]].low) / 2)]
    if opcode in ("exponential", "cosh"):
        return [(x, math.log(max(size, 2)) / 2)]
    return []
