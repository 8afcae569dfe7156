"""A trace's runs on the simulator, and the counters that they leave for the view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from explorer.answers.running.arguments import complete
from explorer.compiler.compilation import ExplorerCompilation
from explorer.runtime.cuda import counting
from explorer.runtime.cuda.counting import Counts


def count(compilation: ExplorerCompilation, given: Sequence[Any] = (), **settings: Any) -> Counts:
    """With the keywords of `counting.count`."""
    inputs = compilation.executable("sim").bind(complete(compilation, given).values)
    return counting.count(compilation.codegen("sim").device_program, inputs, **settings)
