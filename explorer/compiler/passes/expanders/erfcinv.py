"""The inverse of erfc, which HLO has no op for. It is a `map` of plain ops, which libdevice replaces where it can."""

from __future__ import annotations

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from explorer.base.dtypes import F32
from explorer.compiler.passes.expanders.terms import Term
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

_MARK = ".__nv_erfcinv"
_OFFSET = 4  # of the variable log(w + offset), in which a polynomial comes within 1e-6 in f32, 1e-13 in f64


def is_erfcinv(op: Instruction) -> bool:
    return _MARK in op["to_apply"].name


def erfcinv(x: Term, op: Instruction) -> Term:
    """For x up to 1, and from 2^-33 in f32 or 2^-54 in f64. `op` is the instruction being expanded."""
    inner, dtype = Builder(op.name + _MARK), x.op.dtype
    with inner.deriving("expand_rng", op):
        given = Term(inner, inner.parameter(ArrayShape(dtype, ())))
        scale, shift, coefficients = _fit(23, 14) if dtype is F32 else _fit(37, 38)
        w = (given * (given * -1 + 2)).apply("log") * -1
        t = (w + _OFFSET).apply("log") * scale + shift
        total = t * coefficients[-1] + coefficients[-2]
        for coefficient in coefficients[-3::-1]:
            total = total * t + coefficient
        body = inner.finish((total * (given * -1 + 1)).op)
    return Term(x.b, x.b.add("map", x.op, dimensions=range(len(x.op.dims)), to_apply=body))


@cache
def _fit(largest_w: float, degree: int) -> tuple[float, float, list[float]]:
    """erfcinv(x) / (1 - x) as a polynomial in scale * log(w + offset) + shift, where w = -log(x (2 - x))."""

    def ratio(variable: float) -> float:
        w = math.exp(variable) - _OFFSET
        rest = math.sqrt(-math.expm1(-w))
        return -NormalDist().inv_cdf(math.exp(-w) / (1 + rest) / 2) / math.sqrt(2) / rest

    domain = math.log(_OFFSET), math.log(largest_w + _OFFSET)
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(ratio), degree, domain)
    shift, scale = series.mapparms()
    return float(scale), float(shift), np.polynomial.chebyshev.cheb2poly(series.coef).tolist()
