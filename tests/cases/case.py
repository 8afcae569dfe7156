"""What a case is, and a short way to write one."""

import re
import zlib
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from explorer.base.arrays import arrays_of, describe
from explorer.base.dtypes import BY_NAME

FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = ("s8", "s16", "s32", "s64", "u8", "u16", "u32", "u64")
COMPLEX = ("c64", "c128")

_TOLERANCES = {
    "bfloat16": 2e-2,
    "float16": 3e-3,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-12,
    "complex128": 1e-12,
}
_DIRECTIONS = ("lt", "le", "gt", "ge")


@dataclass(frozen=True, repr=False)
class Case:
    """`match` is "exact" (the sign of zero too), "each" (every element near its own value) or "sum" (any order)."""

    name: str
    text: str
    inputs: tuple
    match: str
    unlike_xla: str  # why XLA:CPU cannot be the judge, if it cannot

    def __repr__(self):
        return self.name

    def check(self, got, want):
        """Fails unless the two results match."""
        assert describe(got) == describe(want)
        for number, pair in enumerate(zip(arrays_of(got), arrays_of(want))):
            good = self._matches(*pair)
            if not np.all(good):
                at = tuple(np.argwhere(~np.asarray(good))[0].tolist())
                operands = [x[at].item() for x in arrays_of(self.inputs) if x.shape == good.shape]
                raise AssertionError(
                    f"result {number} differs in {np.count_nonzero(~good)} elements: "
                    f"at {at} it is {pair[0][at]}, not {pair[1][at]}; the inputs there are {operands}"
                )

    def _matches(self, got, want):
        if want.dtype.kind in "biu":
            return got == want
        tolerance = _TOLERANCES.get(want.dtype.name, 0)
        with np.errstate(all="ignore"):
            got, want = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (got, want))
            both_nan = np.isnan(got) & np.isnan(want)
            if self.match == "exact":
                return both_nan | ((got == want) & (np.signbit(got.real) == np.signbit(want.real)))
            finite = np.isfinite(want)
            scale = np.abs(want) + (np.abs(want[finite]).mean() if self.match == "sum" and finite.any() else 0)
            return both_nan | (got == want) | (finite & (np.abs(got - want) <= tolerance * scale))


def case(name, *lines, match="exact", unlike_xla="", computations="", **inputs):
    """Each keyword is a parameter. A line with no name is a result. `add_f32`, `lt_s32` and the like are defined."""
    arrays = {key: make(np.random.default_rng(zlib.crc32(f"{name} {key}".encode()))) for key, make in inputs.items()}
    body = [f"{key} = {describe(value)} parameter({number})" for number, (key, value) in enumerate(arrays.items())]
    results = []
    for line in lines:
        if not re.match(r"\w+ = ", line):
            results.append(f"result{len(results)}")
            line = f"{results[-1]} = {line}"
        body.append(line)
    body[-1:] = [body[-1], f"ROOT results = tuple({', '.join(results)})"] if len(results) > 1 else [f"ROOT {body[-1]}"]
    entry = "ENTRY main {\n" + "".join(f"  {line}\n" for line in body) + "}\n"
    wanted = re.findall(r"=((?:add|multiply|subtract|maximum|minimum|and|or|xor|[lg][te])_\w+)", computations + entry)
    defined = "".join(map(_binary_computation, dict.fromkeys(wanted)))
    text = f"HloModule case\n\n{defined}{computations}\n{entry}"
    return Case(name, text, tuple(arrays.values()), match, unlike_xla)


def computation(name, parameters, *lines):
    """`parameters` is like "a:f32[] b:f32[]". The last line is the root."""
    declared = [f"{p.replace(':', ' = ')} parameter({number})" for number, p in enumerate(parameters.split())]
    return f"{name} {{\n" + "".join(f"  {line}\n" for line in [*declared, *lines[:-1], f"ROOT r = {lines[-1]}"]) + "}\n"


def _binary_computation(name):
    op, dtype = name.split("_")
    root = f"compare(a, b), direction={op.upper()}" if op in _DIRECTIONS else f"{op}(a, b)"
    return computation(name, f"a:{dtype}[] b:{dtype}[]", root)


def random(shape, low=None, high=None):
    """For a shape like "f32[3,4]": normal floats and integers of the whole range, or uniform from low up to high."""
    name, _, dims = shape.rstrip("]").partition("[")
    dtype, dims = BY_NAME[name], tuple(int(dim) for dim in dims.split(",") if dim)

    def make(rng):
        if dtype.kind == "pred":
            values = rng.random(dims) < 0.5
        elif dtype.is_integer:
            limits = np.iinfo(dtype.numpy)
            values = rng.integers(*((limits.min, limits.max) if low is None else (low, high)), dims, dtype.numpy)
        else:
            parts = rng.standard_normal((2, *dims)) if low is None else rng.uniform(low, high, (2, *dims))
            values = parts[0] + 1j * parts[1] if dtype.is_complex else parts[0]
        return np.asarray(values).astype(dtype.numpy)

    return make


def given(dtype, values):
    return lambda rng: np.array(values, BY_NAME[dtype].numpy)


def edge_values(name):
    """The values of a type at which ops go wrong. No subnormals: XLA:CPU flushes them."""
    dtype = BY_NAME[name]
    if dtype.kind == "pred":
        return np.array([False, True])
    if dtype.is_integer:
        limits = np.iinfo(dtype.numpy)
        small = [0, 1, 2, 3, 7, dtype.bits - 1, dtype.bits, 100] + (
            [-1, -2, -7] if dtype.is_signed else [limits.max // 2 + 1]
        )
        return np.array([*small, limits.min, limits.max], dtype.numpy)
    values = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 3, -3, 0.3, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        return np.array(values).astype(dtype.numpy)


def edges(name, *more):
    """The edge values, then the given ones, then random ones up to an awkward length."""

    def make(rng):
        with np.errstate(all="ignore"):
            extra = np.array(more).astype(BY_NAME[name].numpy)
        return np.concatenate(
            [edge_values(name), extra, random(f"{name}[{67 - len(edge_values(name)) - len(more)}]")(rng)]
        )

    return make


def edge_pairs(name):
    """Parameters x and y that hold every pair of edge values, then random ones."""
    sides = np.meshgrid(edge_values(name), edge_values(name))
    return {
        key: lambda rng, side=side: np.concatenate([side.ravel(), random(f"{name}[42]")(rng)])
        for key, side in zip("xy", sides)
    }


def limits_of(name):
    return ml_dtypes.finfo(BY_NAME[name].numpy)
