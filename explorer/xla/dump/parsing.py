"""Reads the HLO of a dump."""

from __future__ import annotations

import re

from explorer.base.errors import HloError, Source
from explorer.hlo.ir import Module
from explorer.hlo.parser import Parser
from explorer.hlo.verifier import verify
from explorer.xla.dump.files import File

_ENTRY = re.compile(r"\bENTRY\b")


def read_module(file: File) -> Module:
    text = file.text()
    if not text.strip():
        raise HloError(f"{file.name} is empty")
    module = Parser(Source(text, file.name), 0, None).module()
    if module.problems:  # XLA writes nothing of the kind, so the file was cut off or edited
        raise module.problems[0]
    if text.startswith("HloModule") and not _ENTRY.search(text):  # XLA writes it last
        raise HloError(f"{file.name} ends before its ENTRY computation", hint="Was XLA still writing it?")
    module.problems += verify(module)
    return module
