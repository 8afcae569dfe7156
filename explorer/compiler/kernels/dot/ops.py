"""Each op as a contraction. A convolution is the matrix of the image's patches, never made, times the kernel."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import compress

from explorer.base.symbolic import Dim, Index, ceil_div, estimate
from explorer.compiler.kernels.dot.contraction import BorderCheck, Contraction, Factor, GuardedIndex, Padded
from explorer.compiler.plan import indexing
from explorer.compiler.plan.sizes import volume
from explorer.hlo.attributes import WindowDimension
from explorer.hlo.ir import Instruction

_SHORT_PIXEL = 16  # elements; with fewer, a test for the border would stand before each vector, or each lane


def as_contraction(op: Instruction, may_copy: bool = False) -> Contraction:
    """With `may_copy`, an image may be read from a padded copy."""
    return _of_dot(op) if op.opcode == "dot" else _of_convolution(op, may_copy)


def _of_dot(op: Instruction) -> Contraction:
    depth, batch = indexing.contracted_dims(op), len(op["lhs_batch_dims"])
    end_of_lhs = len(op.operands[0].dims) - len(depth)

    def place(k: int, index: Index, step: Index) -> GuardedIndex:
        return GuardedIndex(indexing.dot_operands(op, index, step)[k])

    left = Factor(op.operands[0], tuple(range(batch, end_of_lhs)), partial(place, 0))
    right = Factor(op.operands[1], tuple(range(end_of_lhs, len(op.dims))), partial(place, 1))
    return Contraction(op, op.dims, tuple(range(batch)), depth, left, right)


def _phases(w: WindowDimension, positions: Dim) -> int:
    """Over a dilated image, results that lie a dilation apart meet its elements with the same taps of the kernel.
    Each such phase is a product of its own, which leaves the holes out.
    """
    is_plain = w.stride == w.window_dilation == 1
    fills_them = positions % w.base_dilation == 0 or estimate(positions) > w.base_dilation
    return w.base_dilation if is_plain and fills_them else 1


def _of_convolution(op: Instruction, may_copy: bool) -> Contraction:
    (image, kernel), labels, window = op.operands, op["dim_labels"], op["window"]
    groups = op["feature_group_count"] * op["batch_group_count"]
    inputs, outputs = kernel.dims[labels.kernel_input], kernel.dims[labels.kernel_output] // groups
    phases = [_phases(w, op.dims[d]) for w, d in zip(window, labels.output_spatial)]

    # Each dimension of the result becomes two: the group and the feature in it, or the position and its phase.
    halves: dict[int, Index] = {d: (ceil_div(op.dims[d], n), n) for d, n in zip(labels.output_spatial, phases)}
    halves |= {labels.output_feature: (groups, outputs), labels.output_batch: (op.dims[labels.output_batch], 1)}
    dims = tuple(size for d in sorted(halves) for size in halves[d])
    group, feature, batch = 2 * labels.output_feature, 2 * labels.output_feature + 1, 2 * labels.output_batch
    spatial = [2 * d for d in labels.output_spatial]

    # The depth goes in the order of the factor that gives the rows, since that is read along it.
    in_image, in_kernel = (labels.input_feature, *labels.input_spatial), (labels.kernel_input, *labels.kernel_spatial)
    order = in_image if volume(dims[feature + 1 :]) == 1 else in_kernel
    ranks = [sorted(order).index(d) for d in order]
    depth = indexing.interleave([], [inputs, *(-(-w.size // count) for w, count in zip(window, phases))], ranks)
    overhangs = [op.dims[d] % count != 0 for d, count in zip(labels.output_spatial, phases)]
    padded = _padded(op, overhangs) if may_copy and phases == [w.base_dilation for w in window] else None

    def taps(index: Index, step: Index) -> tuple[list[Dim], list[BorderCheck]]:
        found = [(w.low - index[d + 1]) % n + step[k] * n for w, n, d, k in zip(window, phases, spatial, ranks[1:])]
        return found, [BorderCheck(k, w.size, 1) for k, w, count in zip(found, window, phases) if w.size % count]

    def patch(index: Index, step: Index) -> GuardedIndex:
        entry, channel, guards = index[batch], step[ranks[0]], taps(index, step)[1]
        if op["batch_group_count"] > 1:
            entry += index[group] * dims[batch]
        else:
            channel += index[group] * inputs
        at = []
        for w, count, d, rank, source, over in zip(window, phases, spatial, ranks[1:], labels.input_spatial, overhangs):
            holes = w.base_dilation // count
            position = index[d] * w.stride + step[rank] * w.window_dilation - (w.low - index[d + 1]) // count
            if padded:
                position += padded.corner[source]
            elif w.low > 0 or w.high > 0 or holes > 1 or over:
                guards.append(BorderCheck(position, image.dims[source], holes))
            at.append(position // holes)
        return GuardedIndex(indexing.interleave([entry], [channel, *at], in_image), guards)

    def weight(index: Index, step: Index) -> GuardedIndex:
        offsets, guards = taps(index, step)
        at = [step[ranks[0]], *(w.size - 1 - k if w.reversed else k for w, k in zip(window, offsets))]
        return GuardedIndex(indexing.interleave([index[group] * outputs + index[feature]], at, in_kernel), guards)

    def result(index: Index) -> GuardedIndex:
        at = tuple(index[d] * dims[d + 1] + index[d + 1] for d in range(0, len(dims), 2))
        return GuardedIndex(at, [BorderCheck(at[d], op.dims[d], 1) for d in compress(labels.output_spatial, overhangs)])

    def useful(index: Index, step: Index) -> list[BorderCheck]:
        return taps(index, step)[1]

    patches = Factor(image, tuple(sorted([batch, *spatial])), patch, padded)
    batches = tuple(sorted([group, *(d + 1 for d in spatial)]))
    weights = Factor(kernel, (feature,), weight)
    return Contraction(op, dims, batches, depth, patches, weights, result if any(overhangs) else None, useful)


def _padded(op: Instruction, overhangs: Sequence[bool]) -> Padded | None:
    """A copy of the image with its border of zeros, where that is cheaper than testing for the border."""
    dims, window = op.operands[0].dims, dict(zip(op["dim_labels"].input_spatial, op["window"]))
    borders = {
        d: (max(0, -(-w.low // w.base_dilation)), max(0, -(-w.high // w.base_dilation)) + over)
        for (d, w), over in zip(window.items(), overhangs)
    }
    padded = [d for d, border in borders.items() if any(border)]
    if not padded or volume(dims[max(padded) + 1 :]) >= _SHORT_PIXEL or not volume(dims):
        return None
    sides = [borders.get(d, (0, 0)) for d in range(len(dims))]
    copy = Padded(tuple(size + sum(both) for size, both in zip(dims, sides)), tuple(low for low, _ in sides))
    return copy if volume(copy.dims) <= 4 * volume(dims) else None
