"""The data of random modules."""

import ml_dtypes
import numpy as np

from explorer.base.dtypes import BY_NAME

INTEGERS = ("s8", "s16", "s32", "s64", "u8", "u16", "u32", "u64")
FLOATS = ("f8e4m3fn", "f8e5m2", "f16", "bf16", "f32", "f64")
COMPLEX = ("c64", "c128")
REALS = INTEGERS + FLOATS
NUMBERS = REALS + COMPLEX
TYPES = ("pred", *NUMBERS)


def limits(dtype):
    return (np.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(BY_NAME[dtype].numpy)


def edge_values(dtype, subnormals):
    """The values of a real type at which ops go wrong."""
    info, bits = limits(dtype), BY_NAME[dtype].bits
    if dtype in INTEGERS:
        values = [0, 1, 2, 3, -1, -2, bits - 1, bits, info.min, info.min + 1, info.max, info.max // 2 + 1]
        return np.array([value % 2**bits for value in values], f"u{bits // 8}").view(info.dtype)
    sizes = [0, 1, 2, 3, 0.5, 1.5, 2.5, 1 + float(info.eps), 127.5, 256, 2.0**31, 2.0**63, float(info.max), np.inf]
    if subnormals:
        sizes += [float(info.tiny), float(info.smallest_subnormal), float(info.tiny) / 2]
    values = np.array([*sizes, *(-float(size) for size in sizes), np.nan])
    return values.astype(BY_NAME[dtype].numpy)


def data(rng, dtype, dims, small=False, subnormals=False):
    """Small data are whole numbers from -3 to 3. Other data are ordinary values with edge values among them."""
    numpy = BY_NAME[dtype].numpy
    if dtype == "pred":
        return np.asarray(rng.random(dims) < rng.choice([0.5, 0.5, 0.02, 0.98]))
    if dtype in COMPLEX:
        parts = data(rng, BY_NAME[dtype].part.name, (*dims, 2), small, subnormals)
        return parts.view(numpy).reshape(dims)
    with np.errstate(all="ignore"):
        if small:
            return np.asarray(rng.integers(0 if dtype[0] == "u" else -3, 4, dims)).astype(numpy)
        if dtype in INTEGERS:
            ordinary = rng.integers(*rng.choice([(-4, 12), (-50, 300), (-(2**63), 2**63 - 1)]), dims)
        else:
            ordinary = rng.standard_normal(dims) * rng.choice([1, 1, 10, 100])
        edges = edge_values(dtype, subnormals)
        is_edge = rng.random(dims) < rng.choice([0, 0.01, 0.2, 0.7])
        return np.where(is_edge, edges[rng.integers(len(edges), size=dims)], np.asarray(ordinary).astype(numpy))


def literal(array):
    if array.ndim:
        return "{" + ",".join(map(literal, array)) + "}"
    if array.dtype.kind == "c":
        return f"({literal(array.real)}, {literal(array.imag)})"
    return str(array.item() if array.dtype.kind in "biu" else float(array)).lower()
