"""The same input with other options: the switches that the view offers, and the compilation that they lead to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from explorer.answers.exploration import Exploration
from explorer.base import units
from explorer.base.errors import HloError
from explorer.base.options import CHOICES, PASSES, Options
from explorer.base.units import counted
from explorer.compiler.compilation import Compilation
from explorer.record.kernels import in_one_run
from explorer.runtime.machines import TARGETS, is_cpu
from explorer.sources.inputs import DumpInput, JaxInput
from explorer.xla import gpu_targets
from explorer.xla import options as xla_options

_MOST_KEPT = 16
_XLA_PASSES = "xla_disable_hlo_passes"
# These only optimise. Without one of its others, XLA may abort or give a wrong result.
_XLA_OPTIONAL = frozenset(
    """algsimp cse constant_folding fusion reshape-mover transpose-folding dot-library-rewriter tree_reduction_rewriter
    simplify-while-loops while-loop-invariant-code-motion while-loop-constant-sinking simplify-conditional
    simplify-sorts topk-rewriter cpu-parallel-task-assigner small-while-loop-hoisting priority-fusion
    multi_output_fusion""".split()  # noqa: SIM905
)


@dataclass(frozen=True, slots=True)
class Switch:
    option: str
    label: str
    help: str
    values: Sequence[Any] = (False, True)  # None leaves the choice to the compiler
    applies_to: str = ""  # "cpu" or "gpu", if not to both
    unit: str = ""


_OURS = (
    Switch("fusion", "Fusion", "Without it, each op has a kernel of its own"),
    Switch("fast_math", "Fast math", "Allows rewrites that change the rounding, and shorter maths functions"),
    Switch("library_calls", "Library calls", "Large dots go to BLAS", applies_to="cpu"),
    Switch("llvm_level", "LLVM level", "short only tidies; 0 to 3 are LLVM's pipelines", CHOICES["llvm_level"]),
    Switch("vector_width", "Vector width", "What a loop takes in one step", CHOICES["vector_width"], "cpu", "bits"),
    Switch("block_size", "Block size", "Of loop and reduction kernels", CHOICES["block_size"], "gpu", "threads"),
)
_XLAS = (
    Switch("xla_cpu_enable_fast_math", "Fast math", "Allows rewrites that change the rounding", applies_to="cpu"),
    Switch("xla_backend_optimization_level", "LLVM level", "How hard LLVM optimises", (None, 0, 1, 2, 3)),
    Switch("xla_cpu_prefer_vector_width", "Vector width", "What LLVM aims for", (None, 128, 256, 512), "cpu", "bits"),
    Switch("xla_cpu_max_isa", "Max ISA", "The newest instructions to use", (None, *xla_options.isas()), "cpu"),
)


def why_fixed(exploration: Exploration) -> HloError | None:
    """What keeps this from being compiled again."""
    given = exploration.source
    if given is None:
        return HloError("this trace holds no input to compile again", hint="Explore the program itself.")
    if isinstance(exploration.compilation, Compilation):
        return None
    hint = "Explore the function itself, or switch to our compiler."
    if isinstance(given, DumpInput):
        return HloError("XLA has finished with a dump, so its options can change nothing", hint=hint)
    if isinstance(given, JaxInput) and "stablehlo" not in (stage.name for stage in given.above):
        return HloError("XLA has finished with a Compiled, so its options can change nothing", hint=hint)
    return None


def settings(exploration: Exploration) -> dict[str, Any]:
    """The options that differ from the defaults."""
    if not isinstance(exploration.compilation, Compilation):
        return dict(exploration.xla_options)
    defaults = vars(Options())
    return {name: value for name, value in vars(exploration.compilation.options).items() if value != defaults[name]}


def variant(exploration: Exploration, targets: Sequence[str], changes: Mapping[str, Any]) -> Exploration:
    """With no targets, they stay. One of XLA's options goes back to its default when it is None."""
    if refusal := why_fixed(exploration):
        raise refusal
    assert exploration.source
    original, targets = exploration.original or exploration, list(targets or exploration.compilation.targets)
    is_ours, wanted = isinstance(exploration.compilation, Compilation), settings(exploration) | dict(changes)
    if stray := next((name for name in changes if name.startswith("xla_") == is_ours), None):
        raise HloError(f"{stray} is not an option of {'our compiler' if is_ours else 'XLA'}, which made this trace")
    if is_ours:
        parsed: Any = Options.parse(**wanted)
    else:
        if len(targets) > 1 or targets[0] not in xla_targets(original):
            hint = f"Give one of {', '.join(xla_targets(original))}."
            raise HloError(f"XLA cannot compile this for {' and '.join(targets)}", hint=hint)
        parsed = xla_options.parse({name: value for name, value in wanted.items() if value is not None})
        parsed = {name: value for name, value in parsed.items() if value != ""}
    for known in (original, *original.variants):
        own = known.compilation.options if is_ours else known.xla_options
        if known.compilation.targets == targets and own == parsed:
            return known
    made = exploration.source.by_explorer(targets, parsed) if is_ours else exploration.source.by_xla(targets[0], parsed)
    theirs = {} if is_ours else parsed
    fresh = Exploration(made, original.arguments, original.other, original.choose, exploration.source, theirs, original)
    original.variants[:] = [*original.variants[1 - _MOST_KEPT :], fresh]
    return fresh


def xla_targets(original: Exploration) -> list[str]:
    """What JAX lowered for one platform serves no other."""
    own = original.compilation.targets
    return list(
        dict.fromkeys([*own, *([] if isinstance(original.source, JaxInput) else ["cpu"]), *gpu_targets.TARGETS])
    )


def controls(exploration: Exploration) -> dict[str, Any]:
    """As extension/src/tabs/what-if-controls.ts takes them."""
    original, is_ours = exploration.original or exploration, isinstance(exploration.compilation, Compilation)
    targets, chosen = exploration.compilation.targets, settings(exploration)
    compiled = [target for target in targets if target != "interpreter"]
    kinds, defaults = {"", *("cpu" if is_cpu(target) else "gpu" for target in compiled)}, vars(Options())
    switches = [
        asdict(switch) | {"value": chosen.get(switch.option, defaults.get(switch.option))}
        for switch in (_OURS if is_ours else _XLAS)
        if switch.applies_to in kinds
    ]
    if is_ours:
        option, passes, off = "disable_passes", PASSES, chosen.get("disable_passes", ())
        gpus = [target for target in TARGETS if not is_cpu(target) and target != "interpreter"]
        menus = {"CPU": [None, *filter(is_cpu, TARGETS)], "GPU": [None, *gpus]}
    else:
        option, off = _XLA_PASSES, list(filter(None, chosen.get(_XLA_PASSES, "").split(",")))
        ran = [run.name for each in (original, exploration) for run in each.compilation.record.passes if run.stage]
        ran = [name for name in ran if name not in ("import", "finish")]  # which are no passes of XLA's
        needed = "XLA may abort or go wrong without it"
        passes = {name: "" if name in _XLA_OPTIONAL or name in off else needed for name in [*ran, *off]}
        menus = {"Target": [*xla_targets(original)]}
    return {
        "switches": switches,
        "passOption": option,
        "passes": [{"name": name, "isOn": name not in off, "needed": needed} for name, needed in passes.items()],
        "targets": targets,
        "menus": [{"label": label, "values": values} for label, values in menus.items()],
        "effect": _effect(original, exploration) if exploration.original else None,
        "flags": flags(exploration),
    }


def _effect(original: Exploration, exploration: Exploration) -> str:
    before, after = _size(original), _size(exploration)
    return f"{f'Still {after}' if before == after else f'From {before} to {after}'} (counted). Compare has more."


def _size(exploration: Exploration) -> str:
    record = exploration.compilation.record
    return f"{counted(len(record.kernels), 'kernel')} moving {units.size(in_one_run(record.launched).bytes)}"


def flags(exploration: Exploration) -> str:
    """What would follow `%%hlo` to give the same."""
    words = ["--compiler", exploration.compilation.record.compiler, "--target", *exploration.compilation.targets]
    if chosen := settings(exploration):
        words += ["--set", *(f"{name}={_spelt(name, value)}" for name, value in chosen.items())]
    return " ".join(words)


def _spelt(name: str, value: Any) -> str:
    if isinstance(value, Mapping):  # of functions, which only a variable can hold
        return name
    return repr(",".join(value) if isinstance(value, tuple) else value).replace("'", '"')
