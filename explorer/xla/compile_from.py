"""XLA's compilation from each form that a program comes in: HLO text, a Lowered, a Compiled or a dump."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from explorer.base.errors import HloError
from explorer.base.options import MOST_REPLICAS
from explorer.base.targets import CPU, Target
from explorer.hlo import devices
from explorer.hlo.ir import Module
from explorer.hlo.python_callbacks import notes_on_callbacks
from explorer.record.record import Record
from explorer.record.stage import Stage, hlo_stage
from explorer.reference.made_up.constants import fill_constants
from explorer.system.scratch import Scratch
from explorer.xla import gpu_targets, jaxlib_api, placement
from explorer.xla.compilation import DumpCompilation, Recompiler, XlaCompilation
from explorer.xla.compiling import Built, CompileJob
from explorer.xla.device_program import DumpedProgram
from explorer.xla.donating import apart, donating_lowered, donating_module
from explorer.xla.dump import Dump, open_dump
from explorer.xla.options import OptionError, XlaOptions
from explorer.xla.pallas.estimates import TracedKernel, add_estimates
from explorer.xla.pallas.kernels import add_pallas_kernels
from explorer.xla.passes import xla_passes
from explorer.xla.running import XlaProgram
from explorer.xla.second_compile import complete, with_cheap_reasons, with_constants
from explorer.xla.signatures import ONE_PART
from explorer.xla.sites import AbsentGpu, Site, check_device_count
from explorer.xla.stablehlo_stage import stablehlo_stage


def text(module: Module, target: Target | None, options: XlaOptions) -> XlaCompilation:
    """XLA gets the module as we print it."""
    site = placement.site_for(target or CPU, devices.partition_count(module))
    jaxlib_api.check_installed()
    return _text_at(module, site, options)


def _text_at(given: Module, site: Site, settings: XlaOptions) -> XlaCompilation:
    notes, (donated, options) = _notes_on(site), apart(settings)
    module = donating_module(given, donated, devices.partition_count(given) > 1)
    if (printed := fill_constants(module)) is not module:
        notes.append("The text leaves out the data of some constants, so XLA compiled with made-up data.")
    if (count := devices.partition_count(printed)) > 1:
        printed = replace(printed, attributes=printed.attributes | {"num_partitions": str(count)})
    job = CompileJob(str(printed), True, site, options)

    def build(folder: str) -> Built:
        if printed.problems:  # XLA checks less, and would crash on them
            raise printed.problems[0]
        _check_devices(printed)
        return placement.build_job(job._replace(options=with_cheap_reasons(printed, options)), folder)

    record, runs, files = _compile(module, site.target, build, (), notes)
    complete(record, job)
    again = _recompiler(partial(_text_at, given), site, record, count, [CPU])
    return XlaCompilation(_described(record, settings), runs, settings, again, _program(files, job))


def lowered(
    stage: Any,
    stablehlo: str,
    module: Module,
    source_stages: Sequence[Stage],
    kernels: Sequence[TracedKernel],
    target: Target | None,
    options: XlaOptions,
) -> XlaCompilation:
    platform, count = jaxlib_api.target_of(stage), jaxlib_api.partitions_of(stablehlo)
    check_device_count(count)
    if target and not target.architecture and target != platform:
        hint = "Leave the target out, or give the function itself, with arguments that are on no other device."
        raise HloError(f"JAX lowered this for {platform}, not for {target}", hint=hint)

    def compile_at(site: Site, settings: XlaOptions) -> XlaCompilation:
        donated, options = apart(settings)
        own, text, stages, hlo = stage, stablehlo, source_stages, donating_module(module, donated, count > 1)
        if donated:
            text = (own := donating_lowered(stage, hlo)).as_text(debug_info=True)
            stages = [stablehlo_stage(text, hlo) if each.name == "stablehlo" else each for each in stages]
        build = partial(placement.build_lowered, own, text, hlo, site, with_cheap_reasons(hlo, options))
        notes = _notes_on(site)
        if (meant := jaxlib_api.platforms_of(stage)) and site.target.kind not in meant:
            cause = f"JAX lowered this for {' and '.join(meant)}, but XLA compiled it for {site.target}."
            notes.insert(0, f"{cause} The kernels, memory and times are those of {site.target}.")
        record, runs, files = _compile(hlo, site.target, build, stages, notes)
        add_estimates(record, kernels)
        all_options = jaxlib_api.options_of(stage) | dict(options)
        complete(record, job := CompileJob(text, False, site, all_options))
        again = _recompiler(compile_at, site, record, count, [])  # what JAX lowered for a GPU does not serve the CPU
        return XlaCompilation(
            _described(record, {**all_options, **donated}), runs, settings, again, _program(files, job)
        )

    return compile_at(placement.site_for(target or platform, count), options)


def _recompiler(
    compile_at: Callable[[Site, XlaOptions], XlaCompilation],
    site: Site,
    record: Record,
    device_count: int,
    besides_gpus: Sequence[Target],
) -> Recompiler:
    """A trace's own label always means the site at which it was made, whatever else the name could mean."""
    own = Target.recorded(record.targets[0])

    def compile(target: Target, options: XlaOptions) -> XlaCompilation:
        return compile_at(site if target == own else placement.site_for(target, device_count), options)

    return Recompiler(compile, lambda: [own, *besides_gpus, *filter(None, [placement.jax_gpu()]), *gpu_targets.TARGETS])


def compiled(
    stage: Any, module: Module, source_stages: Sequence[Stage], target: Target | None, options: XlaOptions
) -> XlaCompilation:
    own = jaxlib_api.architecture_of(stage.runtime_executable().local_devices()[0])
    why_fixed = _check_finished("a Compiled", own, target, options)
    record, runs, _ = _compile(module, own, partial(placement.build_compiled, stage), source_stages, ())
    # The dump's own notes name flags, and none would add what is missing.
    record.notes = ["A Compiled holds only XLA's last HLO. For the passes and the code, explore its function."]
    runs = ONE_PART if devices.is_partitioned(module) else runs
    no_code = HloError("a Compiled holds no PTX for the simulator", hint="Explore its function.")
    return XlaCompilation(_described(record, {}), runs, {}, why_fixed, no_code)


def dump(files: Dump, target: Target | None, options: XlaOptions) -> DumpCompilation:
    record = files.record
    why_fixed = _check_finished("a dump", Target.recorded(record.targets[0]), target, options)
    record.passes = xla_passes(record.stages)
    _note_devices(record)
    add_pallas_kernels(record)
    return DumpCompilation(files, why_fixed)


def _program(files: Dump | HloError, job: CompileJob) -> DumpedProgram | HloError:
    return files if isinstance(files, HloError) else DumpedProgram(files, partial(with_constants, files.record, job))


def _compile(
    module: Module, target: Target, build: Callable[[str], Built], source_stages: Sequence[Stage], notes: Sequence[str]
) -> tuple[Record, XlaProgram | HloError, Dump | HloError]:
    """`build` fills a folder with the dump of `module`. Gives the program and the dump too, or why there are none."""
    scratch = Scratch()
    try:
        try:
            runs, times = build(scratch.path)
        finally:
            scratch.check_room()
        files = open_dump(scratch.path, input_module=module)
    except BaseException as error:
        scratch.remove()
        if isinstance(error, OptionError) or not isinstance(error, HloError):
            raise
        problems = module.problems if error in module.problems else [*module.problems, error]
        stages = [*source_stages, hlo_stage("input", module)]
        return Record(module, [str(target)], stages, problems=list(problems), compiler="xla"), error, error
    record = files.record
    record.passes = xla_passes(record.stages, times)
    for stage in record.stages:
        stage.make_lines = _keeping(scratch, stage.make_lines)
    record = replace(record, stages=[*source_stages, *record.stages], notes=[*notes, *record.notes])
    return record, runs or _why_absent(target, record.partitions), files._replace(record=record)


def _why_absent(target: Target, count: int) -> HloError:
    if target.on_cpu:
        cause = f"this is for {count:,} devices, and at most {MOST_REPLICAS} can run on this machine's CPU"
        return HloError(cause, hint="To check its result, run it on a smaller mesh, with smaller arrays.")
    hint = 'On a machine with a GPU, target="cuda" runs it. Here, trace.simulate() runs its PTX on the simulator.'
    return HloError(f"XLA compiled this for {target} without such a GPU, so it cannot run", hint=hint)


def _keeping(scratch: Scratch, read: Callable[[], Any]) -> Callable[[], Any]:
    """Stages read the folder when they are first shown, so it stays for as long as any of them does."""
    return lambda _scratch=scratch: read()  # type: ignore[misc]


def _described(record: Record, options: Mapping[str, object]) -> Record:
    record.options = {name: str(value) for name, value in options.items()}
    record.uses_jax = True
    record.notes += notes_on_callbacks(record.module) if record.module.callbacks else []
    _note_devices(record)
    add_pallas_kernels(record)
    return record


def _note_devices(record: Record) -> None:
    note = f"XLA partitioned this for {record.partitions} devices. Kernels, work and memory are those of one device."
    if record.partitions > 1 and note not in record.notes:
        record.notes.insert(0, note)


def _notes_on(site: Site) -> list[str]:
    if not isinstance(site, AbsentGpu):
        return []
    return [
        f"Compiled for an {gpu_targets.name(site.target)} without one. "
        "With the GPU at hand, XLA times several kernels for each dot and convolution, and may choose others."
    ]


def _check_devices(module: Module) -> None:
    check_device_count(devices.partition_count(module))
    if devices.is_partitioned(module):
        hint = "Give the module from before XLA's partitioner. With no keywords, explore opens this one as it is."
        raise HloError("XLA has partitioned this module already, and cannot compile it again", hint=hint)
    if (replicas := devices.replica_count(module)) > 1:
        hint = f'Our compiler runs it: compiler="explorer", replicas={replicas}.'
        raise HloError(f"this is written for {replicas} replicas, but XLA would compile it for one", hint=hint)


def _check_finished(what: str, own_target: Target, target: Target | None, options: XlaOptions) -> HloError:
    """Refuses options and other targets, and gives the refusal for those that come later."""
    hint = "To compile it again, explore the function or its Lowered."
    if options:
        raise HloError(f"XLA has finished with {what}, so {next(iter(options))} can change nothing", hint=hint)
    if target and not target.covers(own_target):
        raise HloError(f"this is {what} for {own_target}, not for {target}", hint=hint)
    hint = "Explore the function itself, or switch to our compiler."
    return HloError(f"XLA has finished with {what}, so its options can change nothing", hint=hint)
