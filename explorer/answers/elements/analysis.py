"""Finds an op in a trace, and puts together all that is known of its elements."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from explorer.answers.elements.indices import IndexValues
from explorer.answers.elements.maps import ElementMap
from explorer.answers.elements.picture import Picture
from explorer.answers.exploration import Exploration
from explorer.answers.memory import sizes_from
from explorer.base.dtypes import Array
from explorer.base.errors import HloError, did_you_mean
from explorer.base.provenance import Lineage
from explorer.base.targets import Target
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.shapes import leaves
from explorer.record.stores import StoreSite
from explorer.reference.made_up import made_up_sizes

_ORIGINS = {
    "given": "come from the arguments that were given",
    "made up": "come from made-up arguments (seeded)",
    "module": "follow from the module alone",
}


class OpLookup:
    """A record's instructions. Of those with one name or one lineage, the one of the earliest stage counts."""

    def __init__(self, exploration: Exploration) -> None:
        self.record = record = exploration.compilation.record
        self._arguments = exploration.arguments
        self.told_sizes = sizes_from(record.module, self._arguments, {})
        self._indices: dict[Module, IndexValues] = {}
        modules = [record.module, *(stage.module for stage in record.stages if not stage.is_lazy and stage.module)]
        self.homes = {op: module for module in modules[::-1] for op in module.instructions}
        self.by_lineage = {op.lineage: op for module in modules[::-1] for op in module.instructions}
        self._by_name = {op.name: op for module in modules[::-1] for op in module.instructions}
        self._last = modules[-1]
        self._latest: dict[tuple[Instruction, int], ElementAnalysis] = {}

    def analysis(self, op: Instruction, result: int) -> ElementAnalysis:
        """The latest is kept, since the viewer asks for its tables a page at a time."""
        if (op, result) not in self._latest:
            self._latest = {(op, result): ElementAnalysis(self, op, result)}
        return self._latest[op, result]

    def named(self, name: str) -> Instruction:
        if not (op := self._by_name.get(str(name).removeprefix("%"))):
            raise HloError(f"this trace has no instruction {name!r}", hint=did_you_mean(str(name), self._by_name))
        return op

    def bearing(self, lineage: Lineage) -> Instruction:
        """Or else its nearest ancestor that is an instruction."""
        if not (op := next(filter(None, map(self.by_lineage.get, lineage.ancestors())), None)):
            raise HloError(f"{lineage.name} is in none of the stages that are loaded")
        return op

    def indices_around(self, op: Instruction) -> IndexValues:
        if (module := self.homes[op]) not in self._indices:
            typical = made_up_sizes(each.shape for each in module.instructions)
            sizes = {var: self.told_sizes.get(var.name, size) for var, size in typical.items()}
            self._indices[module] = IndexValues(module, self._arguments, sizes)
        return self._indices[module]

    def in_kernel(self, op: Instruction) -> tuple[Instruction, Instruction] | None:
        """The kernel that computes an op's value, and the op as it stands there."""
        if not (found := self._in_kernels.get(op.lineage)):
            return None
        dims = [leaf.dims for leaf in leaves(op.shape)]
        alike = [pair for pair in found if [leaf.dims for leaf in leaves(pair[1].shape)] == dims]
        return next((pair for pair in found if pair[1].lineage is op.lineage), (alike or found)[-1])

    @cached_property
    def _in_kernels(self) -> dict[Lineage, list[tuple[Instruction, Instruction]]]:
        lineages = {kernel.lineage for kernel in self.record.kernels}
        found: dict[Lineage, list[tuple[Instruction, Instruction]]] = {}
        for kernel in (op for op in self._last.instructions if op.lineage in lineages):
            for member in kernel.called[0].instructions if kernel.opcode == "fusion" and kernel.called else [kernel]:
                for lineage in member.lineage.ancestors() if member.opcode != "parameter" else ():
                    found.setdefault(lineage, []).append((kernel, member))
            found[kernel.lineage] = [(kernel, kernel)]
        return found


class ElementAnalysis:
    """What each element of one array of an op's result reads, and who stores it."""

    def __init__(self, lookup: OpLookup, op: Instruction, result: int) -> None:
        if not (isinstance(result, int) and 0 <= result < len(leaves(op.shape))):
            raise HloError(f"{op.name} has no result {result!r}: it gives {op.shape}")
        self._lookup, self.op, self._result = lookup, op, result
        self.indices = lookup.indices_around(op)
        self.sizes = self.indices.sizes
        self.map = ElementMap(op, result)
        self.picture = Picture(self.map, self.sizes)
        self._tables: dict[int, Array] = {}

    def table(self, number: int) -> Array:
        if number not in self._tables:
            self._tables[number] = self.indices.of(self.picture.tables[number])
        return self._tables[number]

    def notes(self) -> Iterator[str]:
        for table in self.picture.tables:
            what = f"The places that {table.op.name} sorts to" if table.is_order else f"The values of {table.op.name}"
            when = ", in the loop's first round" * self.indices.is_in_loop(table)
            yield f"{what} {_ORIGINS[self.indices.origin(table)]}{when}."
            if table.is_order:
                yield "To find each place, it compares the whole row."
        if self.map.unknown:
            yield f"With no index map for {', '.join(self.map.unknown)}, all of its operands count as read."
        if sizes := sorted({f"{var.name} = {size}" for var, size in self.sizes.items()}):
            yield f"Run-time sizes are {'' if self._lookup.told_sizes else 'assumed to be '}{', '.join(sizes)}."

    def owners(self) -> tuple[Instruction | None, dict[str, list[StoreSite] | str]]:
        """The op's kernel and, by target, its stores or else why there are none."""
        record = self._lookup.record
        targets = [name for name in record.targets if Target.recorded(name).is_compiled]
        kernel, member = self._lookup.in_kernel(self.op) or (None, None)
        try:
            if not record.kernels:
                raise HloError("this module has no kernels")
            if not (kernel and member):
                raise HloError("no kernel computes it")
            if record.traits.is_read_from_dumps:
                raise HloError("XLA's dump does not say how a kernel shares out its elements")
            if not record.stores:
                raise HloError("a saved trace has its loops only as text")
            output = self._output_of(kernel, member)
        except HloError as why:
            return kernel, dict.fromkeys(targets, why.cause)
        sites: dict[str, list[StoreSite] | str] = {}
        for target in targets:
            try:
                sites[target] = record.stores[target](kernel.name, output, self.sizes)
            except HloError as why:
                sites[target] = why.cause
        return kernel, sites

    def _output_of(self, kernel: Instruction, member: Instruction) -> int:
        """The array of the kernel's result whose every element is, or is made from, the op's at that position."""
        if member is kernel:
            return self._result
        if [leaf.dims for leaf in leaves(member.shape)] == [leaf.dims for leaf in leaves(self.op.shape)]:
            arrays = range(len(leaves(kernel.shape)))
            steps = [(ElementMap(kernel, k).aligned.get((member, self._result)), k) for k in arrays]
            if found := [step for step in steps if step[0] is not None]:
                return min(found)[1]
        raise HloError("it is never stored, but computed wherever its kernel reads it")
