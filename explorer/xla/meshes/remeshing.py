"""Lowers a program again for other sizes of its mesh.

A function is traced again, so that its shard_maps and whatever it reads from the mesh follow. What cannot be traced
again gets the new sizes in its lowered text, which is right only outside a shard_map.
"""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from explorer.base.errors import HloError
from explorer.base.targets import Target
from explorer.xla import functions, jaxlib_api
from explorer.xla.meshes.rebinding import Rebinding
from explorer.xla.meshes.sizes import MeshSizes, check_even, meshes_in, resized, spelt
from explorer.xla.signatures import FunctionCall, StagedFunction

# These lines differ between real devices and none. The last places a random key.
_OF_DEVICES = re.compile(
    r"module @| *sdy\.mesh | *func\.func public @main\(|.* = sdy\.sharding_constraint %arg.*ui32>$"
)
_VALUE = re.compile("%(?:arg)?[0-9]+")
_AGAIN = "Make the function for that mesh, and explore it."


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

    def _changed(self, sizes: MeshSizes) -> list[str]:
        return [name for name in sizes if sizes[name] != self.sizes[name]]

    def _check_is_automatic(self, sizes: MeshSizes, why: str) -> None:
        changed, usage = self._changed(sizes), self.function.mesh_usage
        hint = _AGAIN if self.call else "Explore the function itself, which can be traced again for another mesh."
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
        if not self._is_reproducible:
            raise _CannotRetrace("the function does not trace again as it did")
        elsewhere = _CannotRetrace("the function makes its own mesh, or holds it where it cannot be replaced")
        with self._on(rebinding := Rebinding(self.sizes, sizes)) as call:
            self._check_arguments(call, sizes)
            notes = self._check_numbers(rebinding, sizes)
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

    @cached_property
    def _is_reproducible(self) -> bool:
        """Since it was explored, a variable may have changed, or a `with` block may have ended."""
        try:
            with self._on(Rebinding(self.sizes, self.sizes)) as call:
                return _body(functions.lower(call, self.target)) == _body(self.function)
        except functions.TracingError as error:
            if "AbstractMesh does not implement" in error.cause:
                hint = f"Read mesh.shape or mesh.size in their place. Or {_AGAIN.lower()}\n{error.hint}"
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
        for leaf in jaxlib_api.jax().tree.leaves((call.args, dict(call.kwargs))):
            spec = getattr(getattr(leaf, "sharding", None), "spec", None)
            for length, entry in zip(leaf.shape, getattr(spec, "partitions", spec)) if spec is not None else ():
                axes = {name: sizes[name] for name in (entry if isinstance(entry, tuple) else [entry]) if name in sizes}
                check_even(f"an argument of shape {tuple(leaf.shape)}", length, axes)

    def _check_numbers(self, rebinding: Rebinding, sizes: MeshSizes) -> list[str]:
        """A number that was taken from the mesh before the function was traced does not follow it."""
        stale = {self.sizes[name] for name in self._changed(sizes)}
        stale |= {math.prod(self.sizes.values())} - {math.prod(sizes.values())}
        for name, value in rebinding.numbers_like(stale).items():
            if rebinding.is_size_of_mesh(name):
                hint = f"Read the size within the function, from mesh.shape or jax.lax.axis_size. Or {_AGAIN.lower()}"
                raise HloError(f"the function reads {name}, which is {value} because of the old mesh", hint=hint)
        if rebinding.counts_devices and math.prod(self.sizes.values()) in stale:
            hint = f"Read mesh.size in its place. Or {_AGAIN.lower()}"
            raise HloError("the function calls device_count, which does not follow the mesh", hint=hint)
        alike = ", ".join(f"{name} = {value}" for name, value in sorted(rebinding.numbers_like(stale - {1}).items()))
        return [f"These equal a size of the old mesh, and have not changed with it: {alike}."] * bool(alike)

    def _check_permutations(self, function: StagedFunction, sizes: MeshSizes) -> None:
        before, after = self.function.mesh_usage, function.mesh_usage
        for axes, _ in before.permutations & after.permutations if before and after else ():
            old, new = (math.prod(mesh.get(name, 1) for name in axes) for mesh in (self.sizes, sizes))
            if old != new:
                hint = f"Make them within the function, from jax.lax.axis_size. Or {_AGAIN.lower()}"
                raise HloError(f"a ppermute over {', '.join(axes)} still has its pairs for {old} devices", hint=hint)


def _body(function: StagedFunction) -> list[str]:
    lines = function.stage.as_text().splitlines()
    return [_VALUE.sub("%", line) for line in lines if not _OF_DEVICES.match(line)]
