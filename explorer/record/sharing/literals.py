"""Takes the data of constants out of HLO, MLIR and messages."""

from __future__ import annotations

import re
from collections.abc import Callable

from explorer.record.sharing.constants import are_small, is_scalar, numbers_in
from explorer.record.sharing.paths import LEFT_OUT

IsCode = Callable[[str], bool]
FREE_ATTRIBUTES = ("backend_config", "frontend_attributes")

_CONSTANT = re.compile(r"(?<![\w.-])constant\(|\bliteral=[\w(][^ ]{0,200}+ (?=[{(])")
_ANY_VALUE = re.compile(r"[0-9]|true|false|inf|nan")
_BRACKET = re.compile(r"[({]|[)}]|\n")
_DENSE = re.compile(r"(\b\w++ = )?(\b(?:dense|sparse)<|\barray<(?:b?f|complex)\w*+: )([^>\n]*+)")
_OF_A_SCALAR = re.compile(r"> : tensor<[a-z]")
# These are dense too, and say how an op works.
_ATTRIBUTES = re.compile(
    r"(replica_groups|source_target_pairs|padding|window_\w+|\w+_(dilation|dimension|layout)s?) = "
)
_DECIMAL = r"-?(?:[0-9]++\.?[0-9]*+(?:[eE][+-]?[0-9]++)?|inf|nan|true|false)(?![\w.])"
_LIST = re.compile(rf"\w\[[0-9,]*+\]|[\]=]\{{[0-9,{{}}]*+|(?<![\w.])(?P<list>{_DECIMAL}(?:[\s,(){{}}]++{_DECIMAL})++)")
_NUMBERS = re.compile(rf"(?<=[\[{{])\s*+{_DECIMAL}(?:\s*+,\s*+{_DECIMAL})++")
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"?')
_STRING_OR_BRACE = re.compile(rf"{_STRING.pattern}|[{{}}]")
_FREE_ATTRIBUTE = re.compile(rf'(?:{"|".join(FREE_ATTRIBUTES)})\s*+=\s*+(?=["{{])')
_BINARY = re.compile(r"(?<!\\)\\(?:0[01]|3[0-7]{2}|[89A-F][0-9A-F])")  # a byte that is no text, in octal or hexadecimal
_HEX = re.compile(r'(?<=")0x[0-9A-Fa-f]++')
_BASE_64 = re.compile(r"(?:(?<![\w+/\\])|(?<=\\22)|(?<=\\n))(?:[A-Za-z0-9+/]|\\++/){20,}+={0,2}")
_NOT_LOWER_CASE = re.compile(r"[^a-z]")


def is_plain(literal: str) -> bool:
    """What can be told with no module at hand: it is a scalar, or a few small whole numbers."""
    return is_scalar(literal) or are_small(numbers_in(literal))


def without_literals(text: str, is_code: IsCode = is_plain) -> str:
    """A literal may have been cut off."""
    if "constant(" in text or "literal=" in text:
        text = _without_constants(text, is_code)
    if "<" not in text:
        return text

    def dense(found: re.Match[str]) -> str:
        literal = found[3] if _OF_A_SCALAR.match(text, found.end()) else f"{{{found[3]}}}"
        is_kept = _ATTRIBUTES.match(found[0]) or is_code(literal)
        return found[0] if is_kept else f"{found[1] or ''}{found[2]}{LEFT_OUT}"

    return _DENSE.sub(dense, text)


def _without_constants(text: str, is_code: IsCode) -> str:
    pieces, position = [], 0
    while head := _CONSTANT.search(text, position):
        is_attribute, start = head[0].startswith("literal"), head.end()
        end = _closing(text, start + is_attribute) + is_attribute
        literal = text[start:end]
        is_kept = not _ANY_VALUE.search(literal) or (is_plain if is_attribute else is_code)(literal)
        pieces += [text[position:start], literal if is_kept else f"{{{LEFT_OUT}}}"]
        position = end
    return "".join([*pieces, text[position:]])


def _closing(text: str, start: int) -> int:
    """Where the bracket that is open at `start` is closed, or else the line ends."""
    depth = 1
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] in "({" else -1
        if not depth or bracket[0] == "\n":
            return bracket.start()
    return len(text)


def without_lists(message: str) -> str:
    """A message may quote the middle of a literal, with nothing around it to say what it is."""
    return _LIST.sub(lambda x: LEFT_OUT if x["list"] and not are_small(numbers_in(x["list"])) else x[0], message)


def without_payloads(text: str, keeps_values: bool) -> str:
    """For the attributes that may hold anything, in HLO or MLIR, and for MLIR's resources."""
    pieces, position = [], 0
    while head := _FREE_ATTRIBUTE.search(text, position):
        depth, end = 0, len(text)
        for token in _STRING_OR_BRACE.finditer(text, head.end()):
            if not (depth := depth + (token[0] == "{") - (token[0] == "}")):
                end = token.end()
                break
        pieces += [text[position : head.end()], without_payload(text[head.end() : end], keeps_values)]
        position = end
    return _HEX.sub(LEFT_OUT, "".join([*pieces, text[position:]]))


def without_payload(attribute: str, keeps_values: bool) -> str:
    """Encoded bytes, such as a kernel's, can hold both data and paths. Lists of whole numbers are sizes, and stay."""
    attribute = _STRING.sub(lambda x: f'"{LEFT_OUT}"' if _BINARY.search(x[0]) else x[0], attribute)
    attribute = _BASE_64.sub(lambda x: LEFT_OUT if _is_encoded(x[0]) else x[0], attribute)
    return attribute if keeps_values else _NUMBERS.sub(lambda x: LEFT_OUT if "." in x[0] else x[0], attribute)


def _is_encoded(word: str) -> bool:
    return 3 * len(_NOT_LOWER_CASE.findall(word)) > len(word)
