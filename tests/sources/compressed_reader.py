"""HLO text that is compressed with gzip."""

import gzip
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from explorer.base.files import read_stream
from explorer.sources.keywords import Keywords
from explorer.sources.opened import Opened
from explorer.sources.readers import text


def accepts(source: object) -> bool:
    if not (isinstance(source, Path) and os.path.isfile(source)):
        return False
    with source.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def read(source: Path, arguments: Sequence[Any], keywords: Keywords) -> Opened:
    with gzip.open(source) as file:
        return text.read(read_stream(file, source.name), arguments, keywords)
