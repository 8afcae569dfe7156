"""Kernels are compiled one by one. Joined, their texts are one module that other tools accept."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

# A string, to pass over, or a number such as !7. It starts with one set of characters, which makes the search quick.
_NUMBERED = re.compile(r'(["!#](?:(?<=")[^"\n]*+"|(?<![\w.].)(?<!")[0-9]++))')
_DEFINITION = re.compile(r"\n(define [^\n]*+)")
_SYMBOL = re.compile(r"@[\w.$]+")
_ONCE = ("target ", "source_filename", "; ModuleID", "declare ", "define ", "@", "%", "!llvm.", "!nvvm")
_PTX_ITEM = re.compile(r"\.(?:func|global|const)\b[^;{]*?([\w$]+)\s*(?:\(|\[[0-9]*\]|=|;|$)")
_PTX_HEADER = (".version", ".target", ".address_size", ".file")


def join_llvm(texts: Sequence[str]) -> Iterator[list[tuple[str, str]]]:
    """For each module, the lines that stay: each as it now reads, and as it was."""
    defined = {_key(line) for text in texts for line in _DEFINITION.findall(f"\n{text}")}
    seen: set[str] = set()
    units, offset = [], 0
    for position, text in enumerate(texts):
        renumbered, highest = _renumbered(text, offset)
        lines, is_repeat = [], False
        for new, line in zip(renumbered.splitlines(), text.splitlines(), strict=True):
            if line.startswith("!llvm.dbg.cu"):
                units.append(new[new.index("{") + 1 : -1])
                continue
            if line.startswith(_ONCE):
                key = _key(line)
                is_dropped = key in seen or (line.startswith("declare ") and key in defined)
                seen.update([] if is_dropped else [key])
                is_repeat = is_dropped and line.startswith("define ")
                if is_dropped:
                    continue
            if not is_repeat:
                lines.append((new, line))
            is_repeat &= line != "}"
        offset += highest + 1
        if position == len(texts) - 1 and units:
            lines.append((f"!llvm.dbg.cu = !{{{', '.join(units)}}}", "!"))
        yield lines


def _renumbered(text: str, offset: int) -> tuple[str, int]:
    """Also gives the highest number that it had."""
    parts = _NUMBERED.split(text)
    numbers = {word: int(word[1:]) for word in set(parts[1::2]) if word[0] != '"'}
    new = {word: f"{word[0]}{number + offset}" for word, number in numbers.items()}
    parts[1::2] = map(new.get, parts[1::2], parts[1::2])
    return "".join(parts), max(numbers.values(), default=0)


def _key(line: str) -> str:
    symbol = _SYMBOL.search(line) if line.startswith(("de", "@")) else None
    return symbol[0] if symbol else line.partition("=")[0]


def join_ptx(texts: Sequence[str]) -> Iterator[str]:
    """Each module without what an earlier one has brought: the header, and functions and tables of libdevice."""
    seen: set[tuple[str, bool]] = set()
    for text in texts:
        kept = []
        for item in _items(text):
            code = " ".join(re.sub(r"//.*", "", item).split())
            name = None if ".entry" in code else _PTX_ITEM.search(re.sub(r"\.func\s*\([^)]*\)", ".func", code))
            key = name[1] if name else code if code.startswith((*_PTX_HEADER, ".section")) else None
            if key is None or (key, "{" in code) not in seen:
                kept.append(item)
            seen.add((key or "", "{" in code))
        yield "".join(kept)


def _items(text: str) -> Iterator[str]:
    """The declarations, definitions and directives at the top level."""
    item, depth = "", 0
    for line in text.splitlines(keepends=True):
        item, code = item + line, line.partition("//")[0].strip()
        depth += code.count("{") - code.count("}")
        if not depth and (code.endswith((";", "}")) or code.startswith(_PTX_HEADER)):
            yield item
            item = ""
    yield item
