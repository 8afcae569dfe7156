"""The arguments of a run that an analysis makes on a GPU or on the simulator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.base.symbolic import Var
from explorer.reference.made_up import complete_arguments
from explorer.runtime.executable import Executable


def prepared(executable: Executable, given: Sequence[Any]) -> tuple[list[Any], list[Array], dict[Var, int]]:
    """The arguments, with made-up ones after those given, and then what the runner takes for them."""
    if executable.options.replicas > 1:
        raise HloError("replicas take turns on one device, so they are neither timed nor counted there")
    arguments = complete_arguments(executable.module, given)
    return arguments, *executable.prepare(arguments)
