"""The difference between two listings, where a new name is no difference.

Lines are paired by their skeletons, which are their texts without names. A pair is the same if each name that it reads
was defined by lines that are a pair too. So an inserted instruction marks itself and its readers, and nothing later.
A constant whose data are left out matches any data of its shape.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from explorer.record.changes.alignment import Pair, align
from explorer.record.stage import Line, StageKind


class DiffRow(NamedTuple):
    mark: Literal["same", "removed", "added"]
    before: int | None  # an index into the lines before, unless the line was added
    after: int | None


class _Language(NamedTuple):
    ignored: re.Pattern[str]
    name: re.Pattern[str]  # its one group is what may be a name; it is one if some line defines it
    defined: re.Pattern[str]  # finds the names that a line defines
    scope: tuple[str, ...] = ()  # a line that starts so starts afresh, but for names with an @
    has_registers: bool = False  # these are names even where no line is seen to write them


def _language(ignored: str, name: str, defined: str, *scope: str, has_registers: bool = False) -> _Language:
    return _Language(re.compile(ignored), re.compile(name), re.compile(defined), scope, has_registers)


def _assembly(ignored: str, name: str, stores: str) -> _Language:
    """An instruction writes its first operand, or each of a first group in braces."""
    name += r"|\b[A-Za-z_]\w*_\d+\b"  # functions, their parameters and their arrays
    written = rf"^(?:@\S+ )?(?!{stores})[\w.:]+ (?:\{{([^}}]*)\}}|([xyz]?(?:{name})))|^({name}):"
    return _language(ignored, f"({name})", written, has_registers=True)


_STRING = r'"(?:[^"\\]|\\.)*"'
_WORD = r"(?<![\w.-])[A-Za-z_][\w.-]*+"
_LLVM_NAME = rf"(?:%|@(?!__nv_))(?:[\w.$-]+|{_STRING})"
_CPU_REGISTER = r"\b(?:[re]?(?:[a-d]x|[sd]i|bp)|[a-d]l|[sd]il|bpl|r\d+[dwb]?|[kxwvqsdhbzp]\d\d?)\b|(?<=\b[xyz])mm\d+"
_LANGUAGES: dict[StageKind, _Language] = {
    "hlo": _language(
        rf", metadata=\{{(?:[^\"{{}}]++|{_STRING}|\{{[^{{}}]*\}})*\}}|/\*.*?\*/|%|(?<=^HloModule) [^,]*"
        r"|(?:(?<=_parameters=\{true)|(?<=_output=\{true))(?:,true)++(?=\})"  # one flag stands for all
        r"|^(?:File(?:Name|Location)s|FunctionNames|StackFrames)$|^\d+ [\"{].*",
        rf"({_WORD})(?![(=\[])",
        r"^(?:ROOT |ENTRY )?([\w.-]+)(?: =| .*\{$| \{$)",
    ),
    "loops": _language(
        r"#.*",
        r"(?<![\w.])([A-Za-z_][\w.]*+)",
        r"^([\w., ]+?)(?:: \S+)? = |^([\w.]+): |(?:function|for) ([\w.]+)|(?:with|,) ([\w.]+) = ",
    ),
    "llvm": _language(
        r",? ![\w.]+ !\d+| #\d+| ; preds = .*|^#dbg_.*|(?<=\[) | (?=\])",
        rf"({_LLVM_NAME}|^[\w.$-]+(?=:))",
        rf"^({_LLVM_NAME}(?::\w+)?(?:, %\d+:\w+)*) = |^([\w.$-]+:)|^define (.*)",
        "define ",
    ),
    "mlir": _language(
        rf" loc\((?:[^\"()]|{_STRING}|\([^()]*\))*\)| loc\(.*\)$|^#loc.*",
        r"([%@^][\w.$-]+)",
        r"^(%[^=]*) = |(%[\w.$-]+)(?:: (?=\S+[,)]| *tensor)| = )|^(\^\w+)|^(?:func\.func|module)[ \w]* (@[\w.$-]+)",
        "func.func",
    ),
    "asm": _assembly(
        r" (?:# |//).*|^[0-9a-f]{4,}:? ", rf"{_CPU_REGISTER}|\.?L(?:BB|CPI)\w+|\.L\w+", r"cmp|test|push|st|j|b\b|b\."
    ),
    "ptx": _assembly(r" ?//.*|^\.reg .*", r"%[a-z]+\d+\b|\$L\w+", r"bra|bar"),
    "sass": _assembly(r"^[0-9a-f]{4,} |\.reuse", r"\b(?:U?[RP]|B)\d+\b|\.L_\w+", r"BRA|BSYNC"),
    "buffers": _language(r"^\d+: |(?<=<)\d+ ", rf"({_WORD})(?!\[)", r"^(?:at \d+: |value: <)?([\w.-]+) (?=[=@]|\w+\[)"),
    "python": _language(r"$^", r"($^)", r"($^)"),
}

_HIDDEN = "{...}", "..."
_CONSTANTS: dict[StageKind, re.Pattern[str]] = {
    "hlo": re.compile(r"= (?P<shape>\w+\[[^\]]*\]|\(.*\))\S* constant\((?P<data>[^\"=]*)\)"),
    "mlir": re.compile(r"\bdense<(?P<data>[^>]*)> : (?P<shape>\w+<[^>]*>)"),
}

_Definition = tuple[int, int | str]
"""A line and the place among its names; or -1 and the name, where no line defines it."""


class _Listing:
    """The lines that count, as skeletons and the flow of values between them."""

    def __init__(self, lines: Sequence[Line], kind: StageKind, hidden: Collection[str]) -> None:
        """The data of constants with a shape in `hidden` are kept apart from the skeletons."""
        language = _LANGUAGES[kind]
        cleaned = ("" if line.noise else language.ignored.sub("", " ".join(line.text.split())) for line in lines)
        kept = {index: text for index, text in enumerate(cleaned) if text}
        self.indices, self.texts = list(kept), list(kept.values())
        self.data: dict[int, str] = {}
        for number, text in enumerate(self.texts if hidden else ()):
            if (found := _CONSTANTS[kind].search(text)) and found["shape"] in hidden:
                self.texts[number] = text[: found.start("data")] + text[found.end("data") :]
                if found["data"] not in _HIDDEN:
                    self.data[number] = found["data"]
        self.skeletons: list[int] = []
        self.reads: list[list[_Definition]] = []
        self._read(language)

    def _read(self, language: _Language) -> None:
        defined = [
            {
                _bare(name)
                for match in language.defined.finditer(text)
                for name in language.name.findall(match[match.lastindex or 0])
            }
            for text in self.texts
        ]
        names = set().union(*defined)
        latest: dict[str, _Definition] = {}
        early: dict[str, list[tuple[list[_Definition], int]]] = defaultdict(list)  # read before they are defined
        for number, (text, own) in enumerate(zip(self.texts, defined)):
            if text.startswith(language.scope):
                latest = {name: place for name, place in latest.items() if name[0] == "@"}
            parts = language.name.split(text)
            reads: list[_Definition] = []
            written: dict[str, _Definition] = {}
            for place in range(1, len(parts), 2):
                name = _bare(parts[place])
                if name not in names and not language.has_registers:
                    continue
                parts[place] = "\0"
                if name in own and name not in written:
                    written[name] = number, len(written)
                    continue
                if name not in latest and (not language.has_registers or name[0] in ".$L"):
                    early[name].append((reads, len(reads)))
                reads.append(latest.get(name, (-1, name)))
            latest |= written
            for name, definition in written.items():
                for reader, place in early.pop(name, ()):
                    reader[place] = definition
            self.skeletons.append(hash("".join(parts)))
            self.reads.append(reads)

    def keys(self) -> list[list[int]]:
        """From strict to loose: the text, all that a line is computed from, what it reads, and its skeleton."""
        deep: list[int] = []
        near: list[int] = []
        for number, (skeleton, reads) in enumerate(zip(self.skeletons, self.reads)):
            earlier = [(line, place) for line, place in reads if 0 <= line < number]
            deep.append(hash((skeleton, *[(deep[line], place) for line, place in earlier])))
            near.append(hash((skeleton, *[self.skeletons[line] for line, _ in earlier])))
        return [[hash((text, self.data.get(k))) for k, text in enumerate(self.texts)], deep, near, self.skeletons]


def _bare(name: str) -> str:
    """LLVM's blocks are defined without the sign that their uses have."""
    return name.removeprefix("%")


def hidden_constants(lines: Sequence[Line], kind: StageKind) -> list[str]:
    """The shape of each constant that an HLO or MLIR listing shows without its data."""
    found = (_CONSTANTS[kind].search(line.text) for line in lines if kind in _CONSTANTS and "..." in line.text)
    return [each["shape"] for each in found if each and each["data"] in _HIDDEN]


def diff(before: Sequence[Line], after: Sequence[Line], kind: StageKind) -> list[DiffRow]:
    """A row for each line of both sides, in order, but for noise and blank lines. Metadata does not count."""
    hidden = {*hidden_constants(before, kind), *hidden_constants(after, kind)}
    old, new = _Listing(before, kind, hidden), _Listing(after, kind, hidden)
    same = _agreeing(old, new, [(k, k) for k in range(len(old.texts))]) if old.skeletons == new.skeletons else []
    if len(same) < len(old.texts):
        same = max(_agreeing(old, new, align(list(zip(old.keys(), new.keys())))), same, key=len)
    rows: list[DiffRow] = []
    i = j = 0
    for next_i, next_j in (*same, (len(old.texts), len(new.texts))):
        rows += [DiffRow("removed", index, None) for index in old.indices[i:next_i]]
        rows += [DiffRow("added", None, index) for index in new.indices[j:next_j]]
        if next_i < len(old.texts):
            rows.append(DiffRow("same", old.indices[next_i], new.indices[next_j]))
        i, j = next_i + 1, next_j + 1
    return rows


def _agreeing(old: _Listing, new: _Listing, pairs: list[Pair]) -> list[Pair]:
    """The pairs that read the same values. A changed line's value is whatever is first read in its place."""
    pairs = [(i, j) for i, j in pairs if old.skeletons[i] == new.skeletons[j]]
    pairs = [(i, j) for i, j in pairs if i not in old.data or j not in new.data or old.data[i] == new.data[j]]
    partner = dict(pairs)
    paired = set(partner.values())
    forward: dict[_Definition, _Definition] = {}
    backward: dict[_Definition, _Definition] = {}

    def agree(a: _Definition, b: _Definition) -> bool:
        if a[0] in partner or b[0] in paired:
            return (partner.get(a[0]), a[1]) == b
        return forward.setdefault(a, b) == b and backward.setdefault(b, a) == a

    return [(i, j) for i, j in pairs if all(map(agree, old.reads[i], new.reads[j]))]
