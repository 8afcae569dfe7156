"""Check that HLO files open and print back.

    python tools/check_corpus.py [--sound] FOLDER_OR_FILE...

It takes .hlo files, folders of them, and .json lists of {"what": ..., "hlo": ...}. Every module must load, and its
printed text must load to the same text. Wherever jaxlib parses the original, it must parse the printed text to the
same module. Each collective in the text must be listed once, with a group size and its bytes if its groups are written.
With --sound, the verifier must find nothing either.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import explorer
from explorer.hlo.collectives import exchanges
from explorer.hlo.documents import find_modules
from explorer.hlo.ir import Module
from explorer.xla import jaxlib_api

COLLECTIVE = re.compile(
    r"^ *(?:ROOT )?\S+ = .*? (?:all-(?:gather|reduce)|reduce-scatter|(?:ragged-)?all-to-all"
    r"|collective-(?:permute|broadcast|reduce))(?:-start)?\(",
    re.MULTILINE,
)


def texts(path: Path) -> Iterator[tuple[str, str]]:
    if path.suffix == ".json":
        yield from ((f"{path.name}: {case['what']}", case["hlo"]) for case in json.loads(path.read_text("utf-8")))
    else:
        files = sorted(path.rglob("*.hlo")) if path.is_dir() else [path]
        yield from ((str(file), file.read_text("utf-8")) for file in files)


def as_xla_sees(text: str) -> list[str] | None:
    try:
        module = jaxlib_api.parse_hlo(text)
    except explorer.HloError:
        return None
    options = sys.modules[type(module).__module__].HloPrintOptions()
    options.print_large_constants = "{...}" not in text  # XLA makes up new data for these each time
    return module.to_string(options).splitlines()


def fault_in_collectives(printed: str, module: Module) -> str | None:
    found = [each for each in exchanges(module) if each.kind != "send" and each.op.opcode != "custom-call"]
    listed = sum(len([op for op in each.steps if op.opcode == "fusion"]) or 1 for each in found)  # a TPU repeats them
    if listed != (written := len(COLLECTIVE.findall(printed))):
        return f"it has {written} collectives, but {listed} are listed"
    unsized = (each for each in found if each.op.attributes.get("replica_groups") and each.group_size is None)
    uncounted = (each for each in found if each.group_size and each.sent is None and "run time" not in each.note)
    return next((f"{each.name}: {each.note}" for each in (*unsized, *uncounted)), None)


def fault(original: str, module: Module, must_be_sound: bool) -> str | None:
    if must_be_sound and module.problems:
        return str(module.problems[0])
    printed = str(module)
    if str(explorer.load(printed)) != printed:
        return "the printed text loads as another module"
    if wrong := fault_in_collectives(printed, module):
        return wrong
    if (wanted := as_xla_sees(original)) is None:
        return None
    if (got := as_xla_sees(printed)) is None:
        return "jaxlib refuses the printed text"
    differing = next(((a, b) for a, b in zip([*wanted, "the end"], [*got, "the end"]) if a != b), None)
    return differing and f"jaxlib sees another module:\n  {differing[0][:300]}\n  {differing[1][:300]}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--sound", action="store_true", help="also fail on what the verifier finds")
    options = parser.parse_args()
    jaxlib_api.jax()  # without it, every comparison would be passed over
    passed = total = 0
    for name, text in (entry for path in options.paths for entry in texts(path)):
        parts = find_modules(text)
        for k in range(max(1, len(parts))):
            try:
                module = explorer.load(text, k)
                wrong = fault(text[parts[k].start : parts[k].end], module, options.sound)
            except explorer.HloError as error:
                wrong = str(error)
            total += 1
            passed += not wrong
            if wrong:
                print(f"{name}{f', module {k}' if len(parts) > 1 else ''}: {wrong}", flush=True)
    print(f"{passed} of {total} modules pass")
    return 0 if 0 < passed == total else 1


if __name__ == "__main__":
    sys.exit(main())
