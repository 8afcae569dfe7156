"""An argument whose new value is returned in a buffer of its own: it is not donated, or XLA could not use that."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from explorer.answers.findings.claim import CannotCheck, Claim, Work
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.overwriting import Overwriting
from explorer.answers.findings.updates import Update, UpdateKind, updates_in
from explorer.base import units
from explorer.hlo import donation as donations
from explorer.hlo.argument_names import argument_name
from explorer.hlo.donation import FunctionArgument
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape
from explorer.record.attribution.parts import attribution

_LEAST_BYTES = 2**19  # of all that is returned
_LEAST_RETURNED = 0.9  # of an argument's bytes. The caller still needs what is not returned
_NAME_OF_A_STATE = re.compile(
    r"state|cache|carry|buffer|param|(?<![a-z])(ema|kv|k|v|keys|values|buf|acc|accum\w*|totals?)(?![a-z])", re.I
)
_NOT_DONATED = "not donated"
_OF_EQUINOX = "dynamic_"
_UNNAMED = re.compile(r"(flat_)?args\b|Arg_[0-9]|.*\[")


class _Return(NamedTuple):
    """A parameter's new value."""

    index_: int  # among the results
    update: Update


def donation(context: RuleContext) -> Iterator[Claim]:
    module = context.input.module
    if context.bytes(module.entry.root) < _LEAST_BYTES:
        return
    returns, donated = _returns(context), donations.donated(module)
    arguments = donations.arguments_of(module)
    states = [each for each in arguments if _is_state(context, each, returns)]
    if not (states or donated):
        return
    if not context.record.traits.uses_donations:
        raise CannotCheck('this compiler does not use donations, as compiler="xla" does')
    entry = context.last.module.entry
    # XLA's module may start with the arrays that the function captures.
    if (added := len(entry.parameters) - len(module.entry.parameters)) < 0 or not _are_arrays(entry.parameters):
        raise CannotCheck("XLA takes the arguments as one tuple")
    donor = _Donor(context, returns, entry.parameters[added:])
    stacked = [each for each in states if any(returns[k].update.is_stacked for k in each.parameters if k in returns)]
    yield from map(donor.of_stacked, stacked)
    if others := [each for each in states if each not in stacked and donated.isdisjoint(each.parameters)]:
        yield donor.of_states(others, [each for each in arguments if not donated.isdisjoint(each.parameters)])
    used = {number - added: index for number, index in donations.aliases(context.last.module).items()}
    yield from donor.of_unused(sorted(donated - set(used)), set(used.values()))


def _are_arrays(parameters: Sequence[Instruction]) -> bool:
    return all(isinstance(op.shape, ArrayShape) for op in parameters)


def _returns(context: RuleContext) -> dict[int, _Return]:
    """By the parameter's number. A result is the new value of one parameter at most, and the other way round."""
    module, has_gradient = context.input.module, attribution(context.record).positions.has_gradient
    parameters, found = module.entry.parameters, []
    for index, shape in enumerate(donations.result_shapes(module)):
        if not isinstance(shape, ArrayShape):
            continue
        for number, update in updates_in(module, index, has_gradient).items():
            if isinstance(own := parameters[number].shape, ArrayShape):
                found.append((own.dims != shape.dims, -update.change, index, number, update))
    returns: dict[int, _Return] = {}
    taken: set[int] = set()
    for *_, index, number, update in sorted(found, key=lambda each: each[:4]):
        if number not in returns and index not in taken:
            returns[number] = _Return(index, update)
            taken.add(index)
    return returns


def _is_state(context: RuleContext, argument: FunctionArgument, returns: Mapping[int, _Return]) -> bool:
    parameters, results = context.input.module.entry.parameters, donations.result_shapes(context.input.module)
    kept = [k for k in argument.parameters if k in returns and _fits(parameters[k], results[returns[k].index_])]
    returned, whole = (sum(context.bytes(parameters[k]) for k in each) for each in (kept, argument.parameters))
    if returned < _LEAST_RETURNED * whole and not argument.name.startswith(_OF_EQUINOX):
        return False
    changes = {k: returns[k].update.change for k in kept if returns[k].update.change}
    least = UpdateKind.BLENDED if sum(x >= UpdateKind.BLENDED for x in changes.values()) > 1 else UpdateKind.STEPPED
    if _NAME_OF_A_STATE.search(argument.name):
        least = UpdateKind.SCALED
    return any(parameters[k].dims and change >= least for k, change in changes.items())


def _fits(parameter: Instruction, result: object) -> bool:
    return isinstance(result, ArrayShape) and (parameter.dtype, parameter.dims) == (result.dtype, result.dims)


class _Donor:
    def __init__(self, context: RuleContext, returns: Mapping[int, _Return], on_device: Sequence[Instruction]) -> None:
        self._context, self._returns, self._on_device = context, returns, on_device
        self._module, self._overwriting = context.input.module, Overwriting(context)
        self._parameters = self._module.entry.parameters
        self._results, self._results_on_device = map(donations.result_shapes, (self._module, context.last.module))

    def of_states(self, states: Sequence[FunctionArgument], already: Sequence[FunctionArgument]) -> Claim:
        pairs = self._pairs(states)
        wanted = sorted([*states, *already], key=lambda each: each.parameters[0])
        as_jax_pairs = donations.paired_in_order(self._module, {k for each in wanted for k in each.parameters})
        size = sum(self._context.bytes(self._on_device[k]) for k in pairs)
        crossed = sum(self._context.bytes(self._on_device[k]) for k in pairs if as_jax_pairs.get(k) != pairs[k])
        how, what_if = self._how_to_donate(wanted)
        remedy = f"{how}. Then use the result in place of what you passed."
        if crossed > size / 2:
            remedy += " Return the new values in the order of the arguments, since JAX pairs them by their order."
            what_if = None
        summary = (
            f"{_names(states)} ({units.size(size)}) {'is' if len(states) == 1 else 'are'} updated and returned but "
            "not donated, so the old and the new values each take memory."
        )
        return self._claim(pairs, summary, remedy, what_if, _NOT_DONATED)

    def of_stacked(self, state: FunctionArgument) -> Claim:
        pairs = self._pairs([state])
        size = units.size(sum(self._context.bytes(self._on_device[k]) for k in pairs))
        summary = f"{_names([state])} ({size}) is scanned over and stacked anew, so no donation can update it in place."
        remedy = "Put it in the loop's carry, update it there with `.at[i, ...].set`, and donate it."
        return self._claim(pairs, summary, remedy, None, remedy)

    def _pairs(self, states: Sequence[FunctionArgument]) -> dict[int, int]:
        indices = {k: self._returns[k].index_ for each in states for k in each.parameters if k in self._returns}
        return {k: index for k, index in indices.items() if _fits(self._on_device[k], self._results_on_device[index])}

    def of_unused(self, numbers: Sequence[int], taken: set[int]) -> Iterator[Claim]:
        free = [k for k, shape in enumerate(self._results) if k not in taken and isinstance(shape, ArrayShape)]
        for number in (k for k in numbers if free and k < len(self._parameters)):
            parameter = self._parameters[number]
            alike = (k for k in free if self._results[k].dims == parameter.dims)  # type: ignore[union-attr]
            if (index := self._returns[number][0] if number in self._returns else next(alike, None)) not in free:
                continue
            free.remove(index)
            why, remedy = self._why_unused(number, index)
            summary = f"`{argument_name(parameter)}` is donated, but XLA could not use its buffer: {why}."
            yield self._claim({number: index}, summary, remedy, None, remedy)

    def _why_unused(self, number: int, index: int) -> tuple[str, str]:
        given, result = self._parameters[number].array, self._results[index]
        assert isinstance(result, ArrayShape)
        if given.dims != result.dims:
            remedy = "Keep its shape fixed: allocate it at its full size, and write into it with `.at[...].set`."
            return f"it is {given}, and the result is {result}", remedy
        if given.dtype != result.dtype:
            remedy = "Give the argument and the result one type, as with `new.astype(old.dtype)`."
            return f"it is {given.dtype.name}, and the result is {result.dtype.name}", remedy
        if not _fits(self._on_device[number], self._results_on_device[index]):
            return "the result is sharded in another way", "Give the result the same sharding, with `out_shardings`."
        remedy = "Give the result the same layout and kind of memory, with `out_shardings`."
        return "the result has another layout, or is in another kind of memory", remedy

    def _claim(
        self, pairs: Mapping[int, int], summary: str, remedy: str, what_if: Mapping[str, object] | None, cause: str
    ) -> Claim:
        context, smaller, faster = self._context, {}, dict[Work, float]()
        numbers = sorted(pairs, key=lambda k: -context.bytes(self._on_device[k]))
        for k in numbers:
            result = self._results_on_device[pairs[k]]
            assert isinstance(result, ArrayShape)
            size = min(context.bytes(self._on_device[k]), context.number(result.bytes))
            if cause == _NOT_DONATED:
                found = self._overwriting.of(self._on_device[k], pairs[k], size)
            else:
                found = self._overwriting.once_rewritten(self._on_device[k], size)
            if found:
                smaller[found.freed] = size
                faster |= {found.copy: 1.0} if found.copy else {}
        updates = [op for k in numbers if k in self._returns and (op := self._returns[k].update.op)]
        root = self._module.entry.root
        made = [root.operands[pairs[k]] if root.opcode == "tuple" else root for k in numbers[:1]]
        source = next(filter(None, map(context.line, [*updates, *made])), None)
        evidence = [*(updates or made)[:1], *(self._parameters[k] for k in numbers[:8]), *faster]
        return Claim(source, summary, remedy, evidence, faster, smaller=smaller, what_if=what_if, cause=cause)

    def _how_to_donate(self, wanted: Sequence[FunctionArgument]) -> tuple[str, Mapping[str, object] | None]:
        names, positions = [each.name for each in wanted], [each.position for each in wanted]
        if all(name.startswith(_OF_EQUINOX) for name in names):
            which = "all" if any(not name.endswith("['rest']") for name in names) else "all-except-first"
            how = f'Give `donate="{which}"` to `eqx.filter_jit`, which also invalidates other arrays, such as a batch'
            return how, _by_name(names)
        if None not in positions and self._module.passed and self._module.passed.counts_static:
            numbers = positions[0] if len(positions) == 1 else tuple(positions)
            return f"Give `donate_argnums={numbers}` to `jit`", {"donate_argnums": positions}
        if (self._module.passed is None and None not in positions) or any(map(_UNNAMED.match, names)):
            return "Put it among the `donate_argnums` of `jit`", _by_name(names)
        written = ", ".join(f'"{name}"' for name in names)
        written = f"({written})" if len(names) > 1 else written
        return f"Give `donate_argnames={written}` to `jit`, or the same as `donate_argnums`", _by_name(names)


def _by_name(names: Sequence[str]) -> Mapping[str, object]:
    return {"donate_argnames": list(names)}


def _names(arguments: Sequence[FunctionArgument]) -> str:
    """Equinox has lost the user's."""
    if any(each.name.startswith(_OF_EQUINOX) for each in arguments):
        return "One argument" if len(arguments) == 1 else "The arguments"
    *others, last = (f"`{each.name}`" for each in arguments)
    if len(others) > 3:
        others, last = others[:3], f"{len(others) - 2:,} more"
    return f"{', '.join(others)} and {last}" if others else last
