"""`explorer.simulate`: one kernel, from arrays to arrays."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from explorer.base.arrays import as_array, in_native_order
from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.base.files import path_in, plain_text, read_text
from explorer.simulator.arguments import encode_arguments
from explorer.simulator.counters import LineCounters
from explorer.simulator.memory import GlobalMemory
from explorer.simulator.program import MAX_STEPS, LoadedPtx, Settings, Size, launch
from explorer.system.interrupts import public_call

_VERSION = re.compile(r"^(?:(?!//|/\*)[^\n])*?(?=\.version[ \t]++[0-9])", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*+(?:```|~~~)|```[ \t]*+$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Simulation:
    arrays: list[Array] = field(repr=False)
    """Copies of the array arguments, as the kernel left them."""
    lines: dict[int, LineCounters] = field(repr=False)
    """The counters of each line that holds an instruction. Lines count from 1."""
    total: LineCounters
    blocks: int
    simulated_blocks: int
    sampled: bool
    """Only `simulated_blocks` of the blocks ran: the counters cover those, and the arrays are incomplete."""


@public_call
def simulate(
    ptx: str | Path,
    *args: Any,
    grid: Size = 1,
    block: Size = 1,
    kernel: str | None = None,
    shared: int = 0,
    sample_blocks: int | None = None,
    max_steps: int = MAX_STEPS,
    check_races: bool = True,
    progress: Callable[[int, int], None] | None = None,
) -> Simulation:
    """Runs a PTX kernel on the simulator, which checks it and counts what each line does. It gives no times.

    An array is copied to simulated memory and passed by address; a scalar is passed by value. `shared` is the
    number of bytes of dynamic shared memory. `progress` is called with the blocks done and the blocks to do.
    """
    memory = GlobalMemory()
    chosen = LoadedPtx(_text_of(ptx), memory).kernel(kernel)
    values, arrays, addresses = list(args), [], {}
    for position, (value, parameter) in enumerate(zip(args, chosen.function.parameters)):
        if isinstance(value, np.generic) or not hasattr(value, "__array__"):
            continue
        try:
            given = as_array(value)
        except (TypeError, ValueError, RuntimeError) as error:
            cause = f"argument {position}, for {parameter.name}, is no array: {error}"
            raise HloError(cause, parameter.span) from None
        if given.dtype.hasobject or parameter.bytes != 8 or parameter.type.is_float:
            cause = f"argument {position} is an array of {given.dtype}, which {parameter.name} cannot point to"
            raise HloError(cause, parameter.span)
        if id(value) not in addresses:  # An array that is given twice is one buffer, as in an in-place call.
            addresses[id(value)] = memory.allocate(given.nbytes, f"argument {position}")
        values[position] = addresses[id(value)]
        dtype = in_native_order(given.dtype)
        arrays.append(memory.view(values[position], given.nbytes).view(dtype).reshape(given.shape))
        arrays[-1][...] = given
    settings = Settings(sample_blocks, max_steps, check_races, progress=progress)
    profile = launch(chosen, memory, grid, block, encode_arguments(chosen, values), shared, settings)
    return Simulation(arrays, profile.lines, profile.total, profile.blocks, profile.simulated_blocks, profile.sampled)


def _text_of(ptx: str | Path) -> str:
    """A module starts with .version. What stands before that, or after a Markdown fence, is passed over."""
    if path := path_in(ptx):
        ptx = read_text(path)
    if not isinstance(ptx, str):
        raise HloError(f"expected PTX as a str or a pathlib.Path, not a {type(ptx).__name__}")
    text = plain_text(ptx.rstrip("\0"), str(path or "the PTX"))  # NVRTC ends its text as C does
    if not text:
        raise HloError(f"{path or 'the PTX'} is empty")
    start = version.end() if (version := _VERSION.search(text)) else 0
    fence = _FENCE.search(text, start)
    return "\n" * text.count("\n", 0, start) + text[start : fence.start() if version and fence else None]
