"""How compilers differ, as far as that changes what a record means. Readers of a record ask this, never its name."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Traits:
    package: str
    """The Python package whose version is the compiler's."""
    stores_densely: bool = False
    """Arrays are row-major and have no padding, whatever layout the text gives them."""
    leaves_ops_to_host: bool = False
    """Some ops, such as an `fft`, are in no kernel."""
    embeds_constants: bool = False
    """A kernel's code may hold the data of a constant that it reads, and not only its address."""
    uses_donations: bool = False
    """A result can take the buffer of an argument that the module donates."""
    partitions: bool = False
    """Of a sharded module it compiles one device's part."""
    has_own_arithmetic: bool = False
    """It may flush subnormal numbers and keep excess precision, which the reference interpreter does not."""
    is_timed_with_events: bool = False
    """On a GPU. If not, its times there are by the wall clock, and the two cannot be compared."""
    is_read_from_dumps: bool = False
    """Its stages are parsed from files. That takes time, and they have no log of rewrites, loops or LLVM's passes."""


_EXPLORER = Traits("hlo-explorer", stores_densely=True, leaves_ops_to_host=True, is_timed_with_events=True)
_XLA = Traits(
    "jaxlib",
    embeds_constants=True,
    uses_donations=True,
    partitions=True,
    has_own_arithmetic=True,
    is_read_from_dumps=True,
)


def traits_of(compiler: str) -> Traits:
    """By name, since that is all that a saved trace holds."""
    return _XLA if compiler == "xla" else _EXPLORER
