"""The GPU's own instructions as linked lines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from explorer.compiler.stages.callers import shared_by
from explorer.record.stage import Line
from explorer.runtime.cuda.toolkit import SassLine


def sass_lines(section: Sequence[SassLine], ptx: Sequence[Line], kernel: str | None) -> Iterator[Line]:
    """An instruction has the origin of its PTX line. A slow path that ptxas adds has that of its callers."""
    own = [ptx[line.ptx_line - 1].lineage if line.ptx_line else None for line in section]
    calls = [(line.text, lineage) for line, lineage in zip(section, own) if lineage and "CALL" in line.text]
    callers = None
    for line, lineage in zip(section, own):
        if line.address is not None:
            is_padding = line.text == "NOP;"
            yield Line(
                f"  {line.address:04x}  {line.text}", None if is_padding else lineage or callers, kernel, is_padding
            )
            continue
        if not line.text.startswith(".L"):
            name = line.text.removesuffix(":")
            callers = shared_by(name.rpartition("$")[2], [caller for text, caller in calls if f"({name})" in text])
        yield Line(line.text, None, kernel)
    yield Line("", None, kernel)
