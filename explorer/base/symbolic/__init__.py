"""Integer expressions with ranges, and the index arithmetic built on them."""

from explorer.base.symbolic.expr import (
    Atom,
    Binary,
    Dim,
    Expr,
    Var,
    bounds,
    ceil_div,
    floor_div,
    maximum,
    minimum,
    modulo,
    provably_less,
    variables,
)
from explorer.base.symbolic.indexing import Index, delinearise, divisions, linearise, product, recombine, reshape_index
from explorer.base.symbolic.substitution import estimate, evaluate, substitute, typical_values

__all__ = [
    "Atom",
    "Binary",
    "Dim",
    "Expr",
    "Index",
    "Var",
    "bounds",
    "ceil_div",
    "delinearise",
    "divisions",
    "estimate",
    "evaluate",
    "floor_div",
    "linearise",
    "maximum",
    "minimum",
    "modulo",
    "product",
    "provably_less",
    "recombine",
    "reshape_index",
    "substitute",
    "typical_values",
    "variables",
]
