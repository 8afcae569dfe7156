"""A function with its arguments, or what JAX made of one: a Traced, Lowered, Compiled or Exported."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from explorer.base.errors import HloError
from explorer.base.targets import Target
from explorer.hlo.ir import Module
from explorer.record.python.source import python_stage
from explorer.sources.arguments import as_traced, for_function
from explorer.sources.keywords import Keywords
from explorer.sources.loading import is_of_torch, load
from explorer.sources.opened import ChangeableMesh, Compilable, Opened
from explorer.sources.readers.text import as_text
from explorer.xla import compile_from, functions, jaxlib_api, placement
from explorer.xla.donating import passed_arguments
from explorer.xla.functions import FunctionCall, is_stage
from explorer.xla.meshes.remeshing import MeshProgram
from explorer.xla.meshes.sizes import MeshSizes, meshes_in, resized
from explorer.xla.options import XlaOptions
from explorer.xla.signatures import StagedFunction
from explorer.xla.stablehlo_stage import stablehlo_stage


def accepts(source: object) -> bool:
    if is_of_torch(source):  # `load` says how to get its HLO
        return False
    return isinstance(source, FunctionCall) or functions.is_function(source) or is_stage(source, *functions.STAGES)


def read(source: Any, arguments: Sequence[Any], keywords: Keywords) -> Opened:
    if functions.is_function(source):
        source = FunctionCall(source, arguments)
    with_xla = keywords.choose_xla(by_default=not is_stage(source, "Exported") or source.nr_devices > 1)
    target = keywords.xla_target if with_xla else None
    if with_xla and not is_stage(source, "Compiled", "Exported"):
        placement.prepare(source, target, functions.devices_named(source))
    function = functions.lower(source, target) if isinstance(source, FunctionCall) else functions.staged(source, target)
    stablehlo = function.stage.as_text(debug_info=True) if is_stage(function.stage, "Lowered") else ""
    meshes = meshes_in(stablehlo)
    if len(meshes) == 1 and jaxlib_api.partitions_of(stablehlo) < math.prod(meshes[0].values()):
        # JAX lowers for one device if neither the arguments nor the results name the AbstractMesh.
        function = replace(function, stage=resized(function.stage, meshes[0]))
        stablehlo = function.stage.as_text(debug_info=True)
    module = _module_of(function)
    if function.traced:
        arguments = as_traced(module, function)
    elif arguments:
        arguments = for_function(module, function, arguments)
    if keywords.module not in (None, 0):
        raise HloError(f"there is no module {keywords.module!r}: a function makes only one")
    opened = _compilable(module, function, stablehlo).open(arguments, keywords, with_xla)
    opened = replace(opened, function=(function := function.without_data()))
    if len(meshes) != 1:
        return opened
    call = functions.on_shapes(source) if isinstance(source, FunctionCall) and function.mesh_usage else None
    program = MeshProgram(function, meshes[0], call, target)
    return replace(opened, mesh=ChangeableMesh(program.sizes, partial(_for_mesh, program, opened.arguments)))


def _for_mesh(
    program: MeshProgram, arguments: Sequence[Any], sizes: MeshSizes, target: Target, options: XlaOptions
) -> Opened:
    placement.prepare(None, target, math.prod(sizes.values()))
    function, notes = program.lowered_for(sizes, target)
    own = program.function  # it takes the arguments as the user gives them, and the new one only their shapes
    is_alike = (function.types, function.kept, function.results) == (own.types, own.kept, own.results)
    if is_alike:
        function = replace(own, stage=function.stage, kernels=function.kernels)
    compilable = _compilable(_module_of(function), function, function.stage.as_text(debug_info=True))
    opened = compilable.with_xla(target, options, Keywords.parse())
    opened.compilation.record.notes += notes
    opened = replace(opened, arguments=arguments, function=function) if is_alike else opened
    return replace(opened, mesh=ChangeableMesh(sizes, partial(_for_mesh, program, arguments), notes))


def _module_of(function: StagedFunction) -> Module:
    module = load(function.stage)
    if not is_stage(function.stage, "Exported"):
        module.weak_arguments = jaxlib_api.weak_arguments(function.stage)
        module.passed = passed_arguments(function, module)
    return module


def _is_for_gpu(stage: Any) -> bool:
    try:
        return jaxlib_api.target_of(stage).on_cuda
    except (HloError, IndexError):  # it was made for devices that are not here
        return False


def _compilable(module: Module, function: StagedFunction, stablehlo: str) -> Compilable:
    if is_stage(stage := function.stage, "Exported"):
        return as_text(module)
    # Only here are the files that metadata names opened: the user's own process wrote it.
    stages = list(filter(None, [python_stage(module)]))
    is_for_gpu = _is_for_gpu(stage)
    if is_stage(stage, "Compiled"):
        return Compilable(module, partial(compile_from.compiled, stage, module, stages), stages, is_for_gpu=is_for_gpu)
    stages.append(stablehlo_stage(stablehlo, module))
    by_xla = partial(compile_from.lowered, stage, stablehlo, module, stages, function.kernels)
    return Compilable(module, by_xla, stages, is_for_gpu=is_for_gpu)
