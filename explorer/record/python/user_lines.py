"""The one way from an op, of any stage, to the user's line of Python. It opens no file.

A line is the innermost that is the user's own, such as "model.py:14" or "cell 7:3". A jitted helper is one computation
for all its calls, so its ops have the lines of all of them, until inlining gives each copy one call.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from explorer.base.provenance import Lineage
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.metadata import Frame, op_name
from explorer.hlo.order import needs_first
from explorer.record.python.files import is_library, title_of
from explorer.record.python.missing_stacks import credit_stacked_values, fill_gaps
from explorer.record.python.traced_stacks import Stack, traced_stacks
from explorer.record.record import Record

HEAVIEST_FIRST = ("convolution", "dot", "custom-call", "sort", "scatter", "reduce-window", "reduce")


class Lines(NamedTuple):
    """Where in the user's Python an op comes from."""

    sources: tuple[str, ...] = ()  # one, or for an op of a shared helper one for each line that calls it
    places: tuple[str, ...] = ()  # those first, and then the lines that they were called from

    @property
    def source(self) -> str | None:
        return self.sources[0] if self.sources else None


_NO_LINES = Lines()


class _Path(NamedTuple):
    """An op of the input, with the calls and loops that a copy of it is known to come from."""

    op: Instruction
    callers: tuple[Instruction, ...] = ()


_of_records: WeakKeyDictionary[Record, UserLines] = WeakKeyDictionary()


def user_lines(record: Record) -> UserLines:
    if record not in _of_records:
        _of_records[record] = UserLines(record.module)
    return _of_records[record]


class UserLines:
    """For a module as it was given, and for all that descends from it."""

    def __init__(self, module: Module, cell_numbers: dict[str, int | None] | None = None) -> None:
        """`cell_numbers` are those of the module that this one was rebuilt from."""
        self._homes = module.homes()
        self._callers: defaultdict[Computation, list[Instruction]] = defaultdict(list)
        for op in self._homes:
            for callee in op.called if op.attributes else ():
                self._callers[callee].append(op)
        traced = traced_stacks(module, self._callers)
        self.stacks = _users_frames(traced)
        """Each op's own frames that are the user's. Those of the calls that lead to it are not among them."""
        self._stacking: set[Instruction] = set()
        for computation in module.computations if self.stacks else ():
            self._stacking.update(credit_stacked_values(computation, self.stacks))
            fill_gaps(computation, self.stacks, traced)
        stacks = (self.stacks[op] for op in self._homes if op in self.stacks)
        self.titles = titles_of(stacks, module.cell_numbers if cell_numbers is None else cell_numbers)
        """Of the files, in the order in which they are first met."""
        self._paths: dict[Lineage, _Path | None] = {op.lineage: _Path(op) for op in self._homes}
        self._own: dict[int, tuple[str, ...]] = {}
        self._of_lineages: dict[Lineage, Lines] = {}
        self._chained = cache(_chained)
        self._depths = {computation: -n for n, computation in enumerate(module.computations)}
        self._of_callers: dict[Computation, Lines] = {}
        for computation in reversed(module.computations) if self.stacks else ():
            self._of_callers[computation] = _merged(self._lines(_Path(op)) for op in self._callers[computation])

    def of(self, lineage: Lineage) -> Lines:
        """A fusion has the line of its heaviest op, or else of its last."""
        if (lines := self._of_lineages.get(lineage)) is None:
            path = self._path_of(lineage) if self.stacks else None
            lines = self._of_lineages[lineage] = self._lines(path) if path else _NO_LINES
        return lines

    def route(self, lineage: Lineage) -> list[Instruction]:
        """The input's op that gives it its line, and then the calls and loops around that, as far as they are known."""
        if not (path := self._path_of(lineage)):
            return []
        route = [path.op]
        while caller := self._caller(route[-1], path, may_be_only_one=True):
            route.append(caller)
        return route

    def home(self, op: Instruction) -> Computation:
        return self._homes[op]

    def during(self, op: Instruction, callers: Sequence[Instruction]) -> str | None:
        """The line of one of the module's own ops, when it is reached through these calls and loops."""
        return self._lines(_Path(op, tuple(callers))).source if op in self._homes else self.of(op.lineage).source

    def maker_of_result(self, op: Instruction, index: int) -> Lineage:
        """The op that makes one of a fusion's results."""
        root = op.called[0].root if op.opcode == "fusion" and op.called else op
        is_one_of_several = root is not op and root.opcode == "tuple" and index < len(root.operands)
        maker = (root.operands[index] if is_one_of_several else root).lineage
        return maker if self.of(maker).sources else op.lineage

    def shared(self, place: str, members: Iterable[Lineage]) -> set[Lineage]:
        """Of the input's ops under a line, those in a helper that is also called from elsewhere."""
        ops = [path.op for member in members if (path := self._paths.get(member))]
        under_the_line = set(ops)
        is_only_here: dict[Computation, bool] = {}

        def is_shared(op: Instruction) -> bool:
            return place not in self._places(op) and not is_only_here.get(self._homes[op])

        for home in sorted({self._homes[op] for op in ops}, key=self._depths.__getitem__):
            callers = self._callers[home]
            # Our compiler does not copy a loop's body for each call, so its kernels belong to all of them.
            is_flow = any(caller.opcode in ("while", "conditional") and caller in under_the_line for caller in callers)
            is_only_here[home] = is_flow or (bool(callers) and not any(map(is_shared, callers)))
        return {op.lineage for op in ops if is_shared(op)}

    def is_stacked(self, lineage: Lineage) -> bool:
        """Whether it is an array of which each step of a scan fills a slice."""
        path = self._path_of(lineage) if self._stacking else None
        return path is not None and not self._stacking.isdisjoint((path.op, *path.callers))

    def _path_of(self, lineage: Lineage) -> _Path | None:
        if lineage not in self._paths:
            for each in needs_first([lineage], lambda child: [p for p in child.parents if p not in self._paths]):
                self._paths[each] = self._inherited_path(each)
        return self._paths.get(lineage)

    def _inherited_path(self, lineage: Lineage) -> _Path | None:
        paths = [path for parent in lineage.parents if (path := self._paths[parent])]
        if lineage.rule == "fusion":
            paths.sort(key=lambda path: _weight(path.op))
        placed = (path for path in paths if not self.stacks or path.op in self.stacks or self._is_called(path.op))
        # The ops of a branch that is a library's function, as in `lax.switch(i, [jnp.sin, ...])`, have only names.
        first = next(placed, None) or next((path for path in paths if path.op.operands and op_name(path.op)), None)
        if not first or lineage.rule == "fusion":
            return first
        callers = dict.fromkeys(first.callers)
        for path in paths:
            if path is not first and path.op.attributes and path.op.called:
                callers.update(dict.fromkeys((path.op, *path.callers)))
        # Of several calls of one helper, as after they were merged, the first stands for all.
        by_callee = {op.called[0]: op for op in reversed(callers)}
        return _Path(first.op, tuple(by_callee.values()))

    def _is_called(self, op: Instruction) -> bool:
        return bool(self._callers[self._homes[op]])

    def _caller(self, op: Instruction, path: _Path, may_be_only_one: bool) -> Instruction | None:
        home = self._homes[op]
        known = (caller for caller in path.callers if home in caller.called)
        callers = self._callers[home]
        return next(known, callers[0] if len(callers) == 1 and may_be_only_one else None)

    def _lines(self, path: _Path) -> Lines:
        places: tuple[str, ...] = ()
        op = path.op
        while True:
            places += self._places(op)
            home = self._homes[op]
            if not (path.callers and (caller := self._caller(op, path, may_be_only_one=True))):
                break
            op = caller
        further = self._of_callers.get(home, _NO_LINES)
        return self._chained(places, further.places) if places else further

    def _places(self, op: Instruction) -> tuple[str, ...]:
        stack = self.stacks.get(op, ())
        if id(stack) not in self._own:
            self._own[id(stack)] = tuple(f"{self.titles[frame.file]}:{frame.line}" for frame in stack)
        return self._own[id(stack)]


def _chained(own: tuple[str, ...], further: tuple[str, ...]) -> Lines:
    return Lines(own[:1], tuple(dict.fromkeys((*own, *further))))


def _merged(all_lines: Iterable[Lines]) -> Lines:
    distinct = dict.fromkeys(all_lines)
    sources = dict.fromkeys(source for lines in distinct for source in lines.sources)
    places = dict.fromkeys(place for lines in distinct for place in lines.places)
    return Lines(tuple(sources), tuple(sources | places))


def _weight(op: Instruction) -> int:
    return HEAVIEST_FIRST.index(op.opcode) if op.opcode in HEAVIEST_FIRST else len(HEAVIEST_FIRST)


def _users_frames(stacks: Mapping[Instruction, Stack]) -> dict[Instruction, Stack]:
    """A library's stay where the module has none of the user's, or where old metadata has just one line an op."""
    distinct = {id(stack): stack for stack in stacks.values()}
    own = {
        key: tuple(frame for frame in stack if not is_library(frame) or not frame.function)
        for key, stack in distinct.items()
    }
    kept = own if any(own.values()) else distinct
    return {op: kept[id(stack)] for op, stack in stacks.items() if kept[id(stack)]}


def titles_of(stacks: Iterable[Sequence[Frame]], cell_numbers: dict[str, int | None]) -> dict[str, str]:
    """Files that share a name, and cells whose numbers are not known, are counted."""
    files = dict.fromkeys(frame.file for stack in {id(each): each for each in stacks}.values() for frame in stack)
    titles, seen = {}, Counter[str]()
    for file in files:
        seen[title := title_of(file, cell_numbers)] += 1
        titles[file] = title + f" ({seen[title]})" * (seen[title] > 1)
    return titles
