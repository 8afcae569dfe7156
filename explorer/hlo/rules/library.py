"""Shape rules of fft, linear algebra, batch normalisation and random numbers."""

from __future__ import annotations

from explorer.base.dtypes import BY_NAME, F32, F64, U32, U64
from explorer.hlo.rules.check import Check, braces
from explorer.hlo.rules.elementwise import FLOATS, INEXACT
from explorer.hlo.shapes import ArrayShape, Shape, TupleShape


def fft(check: Check) -> Shape:
    operand, lengths, kind = check.array(0), check["fft_length"], check["fft_type"]
    if not 1 <= len(lengths) <= min(3, operand.rank) or not all(check.at_most(0, n) for n in lengths):
        raise check.fault(f"needs one to three lengths, for the last dimensions of {operand}", "fft_length")
    if not (operand.dtype in (F32, F64) if kind == "RFFT" else operand.dtype.is_complex):
        raise check.needs(f"{'f32 or f64' if kind == 'RFFT' else 'complex numbers'} for {kind}", 0)
    halved = (*lengths[:-1], lengths[-1] // 2 + 1 if lengths[-1] else 0)
    batch, transformed = operand.dims[: -len(lengths)], operand.dims[-len(lengths) :]
    wanted = halved if kind == "IRFFT" else lengths
    if not check.same_dims(transformed, wanted):
        raise check.needs(f"last dimensions of {braces(wanted)} for fft_length={braces(lengths)}", 0)
    if kind == "RFFT":
        return ArrayShape(BY_NAME[f"c{2 * operand.dtype.bits}"], (*batch, *halved))
    return ArrayShape(operand.dtype.part if kind == "IRFFT" else operand.dtype, (*batch, *lengths))


def cholesky(check: Check) -> ArrayShape:
    matrix = INEXACT.operand(check, 0)
    if matrix.rank < 2 or not check.equal(*matrix.dims[-2:]):
        raise check.needs("square matrices", 0)
    return matrix


def triangular_solve(check: Check) -> Shape:
    a, b = cholesky(check), check.array(1)
    check.match_type(0, 1)
    shared, lines = (-2, "rows") if check["left_side"] else (-1, "columns")
    if b.rank != a.rank or not check.same_dims((*b.dims[:-2], b.dims[shared]), a.dims[:-1]):
        raise check.needs(f"right-hand sides with the batch of {a} and {a.dims[-1]} {lines}", 1)
    return b


def _per_feature(check: Check, vectors: range) -> ArrayShape:
    operand = FLOATS.operand(check, 0)
    (feature,) = check.dimensions_of(0, "feature_index")
    vector = ArrayShape(operand.dtype, (operand.dims[feature],))
    for k in vectors:
        if not check.same_shape(check.array(k), vector):
            raise check.needs(f"a value for each feature, {vector}", k)
    return vector


def batch_norm_inference(check: Check) -> Shape:
    _per_feature(check, range(1, 5))
    return check.array(0)


def batch_norm_training(check: Check) -> Shape:
    vector = _per_feature(check, range(1, 3))
    return TupleShape((check.array(0), vector, vector))


def batch_norm_grad(check: Check) -> Shape:
    vector = _per_feature(check, range(1, 4))
    check.match_dims(0, 4)
    check.match_type(0, 4)
    return TupleShape((check.array(0), vector, vector))


def rng(check: Check) -> Shape:
    shape = check.declared_array()
    if shape.dtype.is_complex or (check["distribution"] == "rng_normal" and not shape.dtype.is_float):
        raise check.fault(f"cannot draw {shape.dtype} from {check['distribution']}", "distribution")
    for k in (0, 1):
        check.scalar(k, shape.dtype)
    return shape


def rng_bit_generator(check: Check) -> Shape:
    state, result = check.array(0), check.declared()
    if state.dtype not in (U32, U64) or state.rank != 1 or not check.at_most(16, state.bytes):
        raise check.needs("a state such as u64[2]", 0)
    bits = result.elements[1] if isinstance(result, TupleShape) and len(result.elements) == 2 else None
    if not isinstance(bits, ArrayShape) or not (bits.dtype.is_integer or bits.dtype.is_float):
        raise check.fault(f"gives the next state and the bits, as in ({state}, u32[8]), not {result}")
    return TupleShape((state, bits))


def rng_state(check: Check) -> Shape:
    return ArrayShape(U64, (2,))
