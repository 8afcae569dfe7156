"""Lowers a program again for other sizes of its mesh.

A function is traced again, so that its shard_maps and whatever it reads from the mesh follow. What cannot be traced
again gets the new sizes in its lowered text, which is right only outside a shard_map.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from explorer.base.errors import HloError
from explorer.base.targets import Target
from explorer.xla import functions, jaxlib_api
from explorer.xla.meshes.held_numbers import AGAIN, ARGUMENT
from explorer.xla.meshes.rebinding import Rebinding
from explorer.xla.meshes.sizes import MeshSizes, check_even, meshes_in, resized, spelt
from explorer.xla.signatures import FunctionCall, StagedFunction

# These lines differ between real devices and none.
_OF_DEVICES = re.compile(r"module @| *sdy\.mesh | *func\.func public @main\(")
_PLACES_A_KEY = re.compile(r" *(%[0-9]+) = sdy\.sharding_constraint (%arg[0-9]+) .*ui32>$")
_VALUE = re.compile("%(?:arg)?[0-9]+")


class Remeshed(NamedTuple):
    function: StagedFunction
    notes: list[str]


class _CannotRetrace(Exception):
    """Says why, in a clause."""


@dataclass(eq=False)
class MeshProgram:
    function: StagedFunction
    sizes: MeshSizes
    call: FunctionCall | None  # on shapes alone
    target: Target | None  # that it was lowered for
    context: Any = field(default_factory=jaxlib_api.context_mesh)

    def lowered_for(self, sizes: MeshSizes, target: Target) -> Remeshed:
        try:
            return self._retraced(sizes, target)
        except _CannotRetrace as why:
            self._check_is_automatic(sizes, str(why))
            note = (
                f"The mesh was changed in the lowered program, since {why}. "
                "Any number that its Python took from the old mesh is as it was."
            )
            return Remeshed(replace(self.function, stage=resized(self.function.stage, sizes)), [note])

    def _check_is_automatic(self, sizes: MeshSizes, why: str) -> None:
        changed, usage = [name for name in sizes if sizes[name] != self.sizes[name]], self.function.mesh_usage
        hint = AGAIN if self.call else "Explore the function itself, which can be traced again for another mesh."
        if usage and (fixed := [name for name in changed if name in usage.manual]):
            raise HloError(f"a shard_map has fixed the size of {fixed[0]} in its body, and {why}", hint=hint)
        if usage:
            return
        lines = [line for line in self.function.stage.as_text().splitlines() if "sdy.manual_computation" in line]
        for name in changed:
            if any(f'"{name}"' in line.partition("manual_axes=")[2] or "\\" in line for line in lines):
                raise HloError(f"a shard_map has fixed the size of {name} in its body, and {why}", hint=hint)
            if self.sizes[name] == 1:
                cause = f"{name} cannot grow from 1 in a Lowered, since JAX leaves out any shard_map over such an axis"
                raise HloError(cause, hint=hint)

    def _retraced(self, sizes: MeshSizes, target: Target) -> Remeshed:
        if self.call is None:
            raise _CannotRetrace("there is no function to trace again")
        if not self._is_reproducible():
            raise _CannotRetrace("the function does not trace again as it did")
        elsewhere = _CannotRetrace("the function makes its own mesh, or holds it where it cannot be replaced")
        with self._on(rebinding := Rebinding(self.sizes, sizes)) as call:
            self._check_arguments(call, sizes)
            for argument in (*call.args, *call.kwargs.values()):
                rebinding.numbers.add(ARGUMENT, argument)
            notes = rebinding.numbers.check(self.sizes, sizes)
            try:
                function = functions.lower(call, target)
            except functions.TracingError as error:
                said = error.cause
                if any(words in said for words in ("incompatible devices", "AbstractMesh size", "same size across")):
                    raise elsewhere from error
                if all(f"{name!r}: {size}" in said for name, size in self.sizes.items()):
                    raise elsewhere from error
                raise HloError(f"for {spelt(sizes)}, {said}", hint=error.hint) from error
        if meshes_in(function.stage.as_text()) != [sizes]:
            raise elsewhere
        self._check_permutations(function, sizes)
        return Remeshed(function, notes)

    def _is_reproducible(self) -> bool:
        """Since it was explored, a variable may have changed, or a `with` block may have ended."""
        try:
            with self._on(Rebinding(self.sizes, self.sizes)) as call:
                return list(_body(functions.lower(call, self.target))) == list(_body(self.function))
        except functions.TracingError as error:
            if "AbstractMesh does not implement" in error.cause:
                hint = f"Read mesh.shape or mesh.size in their place. Or {AGAIN.lower()}\n{error.hint}"
                raise HloError("the function reads its mesh's devices, and another mesh has none", hint=hint) from error
            return False

    @contextlib.contextmanager
    def _on(self, rebinding: Rebinding) -> Iterator[FunctionCall]:
        assert self.call
        with jaxlib_api.tracing_afresh(rebinding.replaced(self.context)):
            call = functions.with_leaves(self.call, rebinding.replaced)
            parts: list[Any] = [call.function, call.args, call.kwargs]
            with rebinding.within(parts):
                yield FunctionCall(*parts)

    def _check_arguments(self, call: FunctionCall, sizes: MeshSizes) -> None:
        """In fewer words than JAX's, for the commonest case."""
        jax = jaxlib_api.jax()
        for (first, *path), leaf in jax.tree.leaves_with_path({"args": call.args, "kwargs": dict(call.kwargs)}):
            argument = first.key + jax.tree_util.keystr(path)
            spec = getattr(getattr(leaf, "sharding", None), "spec", None)
            for length, entry in zip(leaf.shape, getattr(spec, "partitions", spec)) if spec is not None else ():
                axes = {name: sizes[name] for name in (entry if isinstance(entry, tuple) else [entry]) if name in sizes}
                check_even(f"{argument} of shape {tuple(leaf.shape)}", length, axes)

    def _check_permutations(self, function: StagedFunction, sizes: MeshSizes) -> None:
        before, after = self.function.mesh_usage, function.mesh_usage
        for axes, _ in before.permutations & after.permutations if before and after else ():
            old, new = (math.prod(mesh.get(name, 1) for name in axes) for mesh in (self.sizes, sizes))
            if old != new:
                hint = f"Make them within the function, from jax.lax.axis_size. Or {AGAIN.lower()}"
                raise HloError(f"a ppermute over {', '.join(axes)} still has its pairs for {old} devices", hint=hint)


def _body(function: StagedFunction) -> Iterator[str]:
    """Values are numbered as they appear, since a line that is left out shifts JAX's numbers."""
    numbers: dict[str, str] = {}
    fresh = map("%{}".format, itertools.count())

    def numbered(value: str) -> str:
        return numbers.get(value) or numbers.setdefault(value, next(fresh))

    for line in function.stage.as_text().splitlines():
        if "func.func" in line:
            numbers.clear()
        if placed := _PLACES_A_KEY.match(line):
            numbers[placed[1]] = numbered(placed[2])
        elif not _OF_DEVICES.match(line):
            yield _VALUE.sub(lambda value: numbered(value[0]), line)
        else:
            for argument in _VALUE.findall(line):
                numbered(argument)
