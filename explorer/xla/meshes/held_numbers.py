"""The numbers that a function holds. One that was taken from the mesh before the call does not follow a change."""

from __future__ import annotations

import linecache
import math
import numbers
import re
from collections.abc import Iterator
from types import CodeType, FunctionType

from explorer.base.errors import HloError
from explorer.xla.meshes.sizes import MeshSizes
from explorer.xla.signatures import is_array

AGAIN = "Make the function for that mesh, and explore it."
ARGUMENT = "an argument"
_MOST_AXES = 8  # a longer sequence is no mesh's shape
_DEVICE_COUNTS = {"device_count"}, {"local_device_count"}, {"len", "devices"}


class HeldNumbers:
    def __init__(self) -> None:
        self._values: list[tuple[str, object]] = []  # of variables, attributes, keys and parameters, by their names
        self._read = {ARGUMENT}
        self._sources: dict[str, list[str]] = {}
        self._counts: list[set[str]] = []  # the names by which functions count the devices

    def add(self, name: object, value: object) -> None:
        if isinstance(name, str) and (isinstance(value, numbers.Real | list | tuple) or is_array(value)):
            self._values.append((name, value))

    def add_function(self, function: FunctionType) -> None:
        code = function.__code__
        names = {name for each in codes_in(code) for name in (*each.co_names, *each.co_freevars)}
        self._counts += filter(names.issuperset, _DEVICE_COUNTS)
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        keys = (constant for each in codes_in(code) for constant in each.co_consts if isinstance(constant, str))
        self._read.update(names, parameters, keys)
        for name, default in zip(reversed(parameters[: code.co_argcount]), reversed(function.__defaults__ or ())):
            self.add(name, default)
        self._sources[code.co_filename] = linecache.getlines(code.co_filename)
        self._sources["cells"] = function.__globals__.get("_ih") or self._sources.get("cells", [])

    def check(self, old: MeshSizes, new: MeshSizes) -> list[str]:
        """Raises HloError for a number that is surely a size of the old mesh. Gives notes on those that may be."""
        kept, devices = [name for name in old if old[name] == new[name]], math.prod(old.values())
        has_other_count = devices != math.prod(new.values())
        stale = {size for name, size in old.items() if name not in kept} | ({devices} if has_other_count else set())
        same = {old[name] for name in kept}
        held = [(name, value) for name, value in self._values if name in self._read]
        if has_other_count and any(each.isdisjoint(dict(held).keys() - {"devices"}) for each in self._counts):
            hint = f"Read mesh.size in its place. Or {AGAIN.lower()}"
            raise HloError("the function counts JAX's devices, which do not follow the mesh", hint=hint)
        tied = self._tied_to_mesh(kept, has_other_count)
        for name, value in held:
            if type(value) is int and value in stale and name in tied:
                hint = f"Read the size within the function, from mesh.shape or jax.lax.axis_size. Or {AGAIN.lower()}"
                raise HloError(f"the function reads {name}, which is {value} because of the old mesh", hint=hint)
        alike = {f"{name} = {value}": name for name, value in held if (stale - {1}).intersection(_integers(value))}
        computed = {name for name, value in held if name in tied and not (type(value) is int and value in same)}
        found = {"were computed from": computed, "equal a size of": {x for x in alike if alike[x] not in computed}}
        return [
            f"These {how} the old mesh, and have not changed with it: {', '.join(sorted(names))}."
            for how, names in found.items()
            if names
        ]

    def _tied_to_mesh(self, kept: list[str], has_other_count: bool) -> set[str]:
        """The names that the user's source assigns from what has changed of a mesh, or makes a mesh of."""
        of_kept = "|".join(rf"\[.{re.escape(name)}.\]" for name in kept) or "(?!)"
        changed = rf"(?i:mesh)\w*\.(?:shape(?!{of_kept})|axis_sizes|devices\.shape)"
        changed += r"|(?i:mesh)\w*\.(?:size|devices)|device_count\(|len\(jax\.\w*devices\(" * has_other_count
        assigned = re.compile(rf"^([\w., \t():]*)=(?!=).*(?:{changed})", re.MULTILINE)
        made_of = re.compile(r"(?:Mesh|make_mesh)\(\s*(?:[^\n\"']*reshape)?[(\[]+([\w., *]*)")
        text = "\n".join(line for lines in self._sources.values() for line in lines)
        return set(re.findall(r"\w+\b(?![.(])", " ".join([*assigned.findall(text), *made_of.findall(text)])))


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from codes_in(inner)


def _integers(value: object) -> list[object]:
    """Empty unless it is one, or a few."""
    parts = list(value) if isinstance(value, list | tuple) and len(value) <= _MOST_AXES else [value]
    return parts if all(type(part) is int for part in parts) else []
