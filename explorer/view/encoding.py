"""How a document is made small for its way to the viewer."""

from __future__ import annotations

import gzip
from typing import TypeVar, cast

_Row = TypeVar("_Row", bound=tuple[object, ...])


def pack(document: str) -> bytes:
    return gzip.compress(document.encode(), compresslevel=4, mtime=0)


def trimmed(row: _Row) -> _Row:
    """For JSON only: a named tuple without its last field, if that is None. To the viewer, the field is optional."""
    return cast(_Row, row[:-1]) if row[-1] is None else row
