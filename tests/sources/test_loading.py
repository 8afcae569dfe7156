import gc
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

import explorer
from explorer import HloError
from explorer.system.collector import collector_paused

CLEAN = """HloModule m

twice {
  a = f32[2] parameter(0)
  ROOT b = f32[2] add(a, a), metadata={op_name="größe // HloModule x"}
}

ENTRY e {
  x = f32[2] parameter(0)
  ROOT y = f32[2] call(x), to_apply=twice
}
"""


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("ROOT", "\x1b[1;32mROOT\x1b[0m"),
        CLEAN.replace("  ", "\t").replace(" = ", "\t=\t"),
        CLEAN.replace("  ", "\u00a0\u00a0"),
        CLEAN.replace("\n", "  \n").rstrip(),
        f"```hlo\n{CLEAN}```",
        f"It's slow:\n\n```python\nprint(f(x))\n```\ngives\n```\n{CLEAN}```\nWhy?",
        f"{CLEAN}```\n",
        f"I ran ```f(x)``` and got ```{CLEAN.strip()}``` Why?",
        f"{CLEAN}// Not a fence: ```\n",
        f"WARNING: no GPU found (falling back)\nI0102 10:00:00.1 dump.cc:12] {CLEAN}",
        f"// RUN: opt %s\n/* HloModule old */\n{CLEAN}// -----\n// CHECK: HloModule m\n",
        CLEAN.replace("ENTRY", "// -----\nENTRY"),
    ],
    ids=range(15),
)
def test_text_as_people_have_it(text, tmp_path):
    path = tmp_path / "my model.hlo"
    path.write_bytes(text.encode())
    for source in (text, path, str(path)):
        module = explorer.load(source)
        assert (str(module), module.problems, module.choices) == (CLEAN, [], [])


def test_a_module_is_itself():
    module = explorer.load(CLEAN)
    assert explorer.load(module) is module


def test_errors_name_the_file_and_its_own_line(tmp_path):
    path = tmp_path / "notes.md"
    path.write_text(f"Title\n```\n{CLEAN.replace('call(x)', 'call(z)')}```\n", encoding="utf-8")
    with pytest.raises(HloError, match=r"^notes\.md, line 12: z is not defined"):
        explorer.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"// nothing\n", "holds no HLO"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("latin-1"), "UTF-8"),
        (b"\n\x01m\x12\x00", "binary"),
        (b"just some words", "expected"),
    ],
    ids=range(6),
)
def test_files_that_are_no_hlo(content, message, tmp_path):
    (tmp_path / "a.hlo").write_bytes(content)
    with pytest.raises(HloError, match=message):
        explorer.load(tmp_path / "a.hlo")


def test_missing_files_and_other_things(tmp_path):
    (tmp_path / "model.hlo").write_text("")
    with pytest.raises(HloError, match=r"(?s)cannot read .*Did you mean model\.hlo"):
        explorer.load(str(tmp_path / "modle.hlo"))
    with pytest.raises(HloError, match="cannot read"):
        explorer.load(tmp_path)
    with pytest.raises(HloError, match="cannot load a value of type int"):
        explorer.load(3)


@pytest.mark.parametrize("separator", ["// -----\n", "\n"])
def test_several_modules_offer_a_choice(separator):
    text = CLEAN + separator + CLEAN.replace("HloModule m", "HloModule other")
    first, second = explorer.load(text), explorer.load(text, module=1)
    assert (first.name, first.choices, first.problems) == ("m", ["m", "other"], [])
    assert "1 (other)" in first.notes[0]
    assert (second.name, second.choice, second.notes) == ("other", 1, [])
    assert second.entry.root.span.line == 22
    with pytest.raises(HloError, match="no module 2"):
        explorer.load(text, module=2)


def test_wherever_a_text_is_cut_its_whole_computations_open():
    for end in range(CLEAN.index("ENTRY") + 1, len(CLEAN) - 2):
        module = explorer.load(CLEAN[:end])
        assert [computation.name for computation in module.computations] == ["twice"]
        assert "the text ends inside" in module.problems[0].cause
        assert module.problems[0].line == CLEAN[:end].rstrip().count("\n") + 1


def test_a_cut_between_computations_is_seen_from_the_header():
    text = CLEAN[: CLEAN.index("ENTRY")].replace("HloModule m", "HloModule m, entry_computation_layout={()->f32[2]{0}}")
    assert "no ENTRY" in explorer.load(text).problems[0].cause


def test_a_cut_in_the_only_computation_is_an_error():
    with pytest.raises(HloError, match="ends inside the computation twice"):
        explorer.load(CLEAN[: CLEAN.index("ROOT b")])


def test_a_failed_load_leaves_the_collector_on():
    with pytest.raises(HloError):
        explorer.load("x = ")
    assert gc.isenabled()


def test_a_pause_that_ends_as_another_begins_leaves_the_collector_on(monkeypatch):
    first = collector_paused()
    first.__enter__()
    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", lambda: first.__exit__(None, None, None))
        with collector_paused():
            pass
    assert gc.isenabled()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_during_a_pause_has_its_collector():
    with collector_paused():
        if not (child := os.fork()):
            os._exit(gc.isenabled())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


def test_what_jax_makes():
    lowered = jax.jit(jnp.tanh).lower(jnp.ones(3))
    for source in (lowered, lowered.compile(), lowered.as_text(), lowered.as_text(debug_info=True)):
        module = explorer.load(source)
        assert (str(module.entry.root.shape), module.problems) == ("f32[3]", [])
        assert "tanh(" in str(module)


def test_loading_text_does_not_import_jax():
    code = "import explorer, sys; explorer.load('x = f32[] constant(1)'); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_an_element_of_a_tuple_written_as_newer_dumps_do():
    module = explorer.load("t = (f32[2], (s32[], f32[2])) parameter(0)\nROOT y = f32[2] add(t#0, %t#1#1)")
    assert not module.problems
    assert [(x.opcode, x["index"]) for x in module.entry.root.operands] == [("get-tuple-element", k) for k in (0, 1)]
