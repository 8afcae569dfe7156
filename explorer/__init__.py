"""HLO Explorer: see what a compiler made of a tensor program, why, and at what cost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from explorer.base.errors import HloError
from explorer.sources.text import load

if TYPE_CHECKING:
    from explorer.api.comparison import compare
    from explorer.api.explore import explore
    from explorer.api.program import compile
    from explorer.jupyter.magics import load_ipython_extension
    from explorer.simulator import simulate

__all__ = ["HloError", "compare", "compile", "explore", "load", "load_ipython_extension", "simulate"]

_LAZY = {
    "compare": "explorer.api.comparison",
    "compile": "explorer.api.program",
    "explore": "explorer.api.explore",
    "load_ipython_extension": "explorer.jupyter.magics",
    "simulate": "explorer.simulator",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
