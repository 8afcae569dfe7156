"""A folder or a zip that XLA dumped into."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from explorer.sources.keywords import Keywords
from explorer.sources.opened import Compilable, Opened
from explorer.sources.programs.dumps import list_of_dump
from explorer.xla import compile_from
from explorer.xla.dump import Dump, is_dump, open_dump


def accepts(source: object) -> bool:
    return isinstance(source, Path) and is_dump(source)


def read(source: Path, arguments: Sequence[Any], keywords: Keywords) -> Opened:
    with_xla = keywords.choose_xla(by_default=True)
    dump = open_dump(source, keywords.module, namesake=keywords.namesake)
    dump.record.programs = list_of_dump(dump)
    opened = dumped(dump).open(arguments, keywords, with_xla)
    return replace(opened, choose=lambda label: read(source, (), Keywords.parse(module=label))) if with_xla else opened


def dumped(dump: Dump) -> Compilable:
    """XLA's compilation is the one that was recorded, and ours starts from its input."""
    return Compilable(dump.record.module, partial(compile_from.dump, dump), needs_jax=False)
