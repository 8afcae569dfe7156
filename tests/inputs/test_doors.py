"""One module, as people have it, through each way in."""

import base64
import io
import json
import os
import re
import sys
import tempfile
from xml.etree import ElementTree

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import explorer
from explorer import HloError
from explorer.base import files
from explorer.cli import commands, main
from explorer.jupyter import magics
from explorer.jupyter.variables import uses
from explorer.runtime.executable import Executable
from explorer.view import graph, stored
from tests.inputs import awkward
from tests.simulator.test_input import SCALE, X
from tests.views import documents_of
from tests.xla.test_dump import DUMP, write, zipped

CLEAN = """HloModule m

ENTRY e {
  x = f32[2] parameter(0)
  ROOT y = f32[2] add(x, x), metadata={op_name="größe/加" source_line=1}
}
"""
STABLEHLO = """func.func @main(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<2xf32> {
  %0 = stablehlo.add %a, %a : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> loc("sum"("my model.py":1:1))
  return %0 : tensor<2xf32>
}
"""
LOG = "I0102 10:00:00.123456 77 cpu_client.cc:9] flags = parse(x)\nWARNING:absl:no GPU found\n"
FORMS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace("  ", "\t").replace('" source', '"\tsource'),
    "from a web page": lambda text: text.replace("  ", "\xa0\xa0"),
    "colours": lambda text: f"\x1b[32m{text}\x1b[0m",
    "fence": lambda text: f"Why is this slow?\n```python\ny = f(x)\n```\n```\n{text}```\nThanks",
    "chat's fence": lambda text: f"Look: ```{text.strip()}```\nWhy?",
    "label": lambda text: f"Lowered: {text}",
    "log in JSON": lambda text: f'{{"step": 1, "loss": 2.3}}\n{text}',
    "log of an instruction": lambda text: f"Constant folding is slow:\n  %c = f32[9] abs(%b)\n{text}",
    "printed before": lambda text: f"Step 1, loss 2.3\n{text}",
    "log before": lambda text: LOG + text,
}


def logged(text):
    return "".join(f"2025-01-02 10:00:00.1: I xla/service/dump.cc:12] {line}\n" for line in text.splitlines())


@pytest.fixture
def doors(tmp_path, monkeypatch, capsys):
    """Each takes a file's bytes, and gives the module's text or raises HloError."""
    path = tmp_path / "my model (2) é.hlo"
    shell = InteractiveShell()
    magic = magics._Magics(shell).hlo

    def saved(data):
        path.write_bytes(data)
        return path

    def command(file):
        commands.standard_input.cache_clear()
        if main(["show", str(file), "--stage", "input", "--target", "interpreter"]):
            raise HloError(capsys.readouterr().err)
        return capsys.readouterr().out

    def piped(data):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return command("-")

    return [
        lambda data: explorer.load(saved(data)),
        lambda data: explorer.load(f'"{saved(data)}"'),
        lambda data: explorer.compile(str(saved(data)), "interpreter").trace.module,
        lambda data: explorer.explore(f"{saved(data)}\n").module,
        lambda data: magic(f"{saved(data)} --target cpu", None).module,
        lambda data: magic("", data.decode(errors="surrogateescape")).module,
        lambda data: command(saved(data)),
        piped,
    ]


@pytest.mark.parametrize(
    "form",
    [*FORMS.values(), logged, lambda text: LOG + logged(text) + LOG, lambda text: f"{text}Step 1 of 9"],
    ids=range(len(FORMS) + 3),
)
def test_every_door_gives_the_clean_module(doors, form):
    assert [str(door(form(CLEAN).encode())) for door in doors] == [CLEAN] * len(doors)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty|holds no HLO"),
        (LOG.encode(), "holds no HLO"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
        ("x = f32[] parameter(0)".encode("utf-16-le"), "another encoding"),
        (CLEAN.encode("cp1252", "replace"), "UTF-8"),
        (b"\n\x01m\x12\x01e\x1a\x9f\x01\x00", "binary proto"),
        (repr(CLEAN).encode(), r"\\n in place of its line ends"),
        (b'{"name": "m", "computations": []}', "is JSON"),
        (b'name: "m"\nentry_computation_name: "e"\n', "is a text proto"),
        (b"<!doctype html>\n<html>", "A report opens in a browser"),
        (b"// By NVCC\n.version 8.0\n", "is PTX"),
        (b"Step 1 of 9\n" + CLEAN.partition("\n")[2].encode(), "Lines of a log are passed over if"),
        (CLEAN.encode() + b"Step 1 of 9\nENTRY f { x = f32[] parameter(0) }", "expected the end of the module"),
    ],
    ids=range(14),
)
def test_every_door_names_the_cause(doors, data, cause):
    for door in doors:
        with pytest.raises(HloError, match=cause):
            door(data)


def test_a_dollar_in_the_name_of_a_called_symbol_is_no_variable():
    assert not uses('a lone " here\n%0 = stablehlo.custom_call @__cublas$gemm(%a) {note = "$gemm"}', "gemm")


@pytest.mark.parametrize("form", ["windows", "old mac", "tabs"])
def test_comments_metadata_and_line_numbers_in_each_form(form):
    """With no HloModule line, before which anything is passed over."""
    bare = """e {
  // a comment
  x = f32[2] parameter(0)
  y = f32[2] abs(x), metadata={op_name="a"}
  z = f32[2] abs(y), metadata={op_name="a" source_line=1}
}
"""
    module = explorer.load(FORMS[form](bare))
    assert (str(module), module.entry.root.span.line) == (str(explorer.load(bare)), 5)


def test_log_lines_around_bare_instructions():
    bare = "x = f32[2] parameter(0)\ny = abs(x)\n"
    assert str(explorer.load(LOG + bare + LOG)) == str(explorer.load(bare))


def test_stablehlo_in_each_form():
    clean = str(explorer.load(STABLEHLO))
    assert '"my model.py"' in clean
    assert {name: str(explorer.load(form(STABLEHLO))) for name, form in FORMS.items()} == dict.fromkeys(FORMS, clean)


def test_a_fault_in_stablehlo_is_pointed_at():
    with pytest.raises(HloError, match="unexpected character") as raised:
        explorer.load(LOG + STABLEHLO.replace(":1:1))", ":1:1)) §"))
    assert (raised.value.line, raised.value.column) == (4, len(STABLEHLO.split("\n")[1]) + 2)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [("a.json", b"", "is empty"), ("a.zip", zipped(DUMP)[:-30], "cut off"), ("a.zip", None, "No such file")],
    ids=range(3),
)
def test_a_trace_or_a_zip_that_did_not_arrive_whole(name, data, cause, tmp_path):
    with pytest.raises(HloError, match=cause):
        explorer.explore(write(tmp_path, {} if data is None else {name: data}) / name)


def test_a_proto_that_is_given_as_bytes():
    with pytest.raises(HloError, match="binary proto"):
        explorer.load(b"\n\x01m")


@pytest.mark.parametrize("form", FORMS)
def test_ptx_in_each_form(form, tmp_path):
    path = write(tmp_path, {"my kernel.ptx": FORMS[form](SCALE)}) / "my kernel.ptx"
    for source in (FORMS[form](SCALE), path, str(path)):
        assert explorer.simulate(source, X, 2, 6, block=8).arrays[0].tolist() == [1, 3, 5, 7, 9, 11]


@pytest.mark.parametrize(("data", "cause"), [(b"", "is empty"), (SCALE.encode("utf-16"), "UTF-8")], ids=range(2))
def test_a_file_that_is_no_ptx(data, cause, tmp_path):
    with pytest.raises(HloError, match=cause):
        explorer.simulate(write(tmp_path, {"a.ptx": data}) / "a.ptx")


def test_what_only_explore_opens_is_named(tmp_path):
    write(tmp_path, {"my dump.zip": zipped(DUMP)})
    explorer.explore(CLEAN, target="interpreter").save(saved := tmp_path / "my trace.json")
    saved.write_text("\ufeff" + saved.read_text().replace('"version":1,', '"version":1.0,\r\n'), encoding="utf-8")
    for path in (write(tmp_path / "my dump", DUMP), tmp_path / "my dump.zip", saved):
        assert explorer.explore(f"'{path}'").stages
        with pytest.raises(HloError, match="explore opens a dump or a saved trace"):
            explorer.compile(path)


def test_a_stream_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1 << 20)
    for read in (explorer.load, explorer.simulate):
        with pytest.raises(HloError, match="larger than the limit"):
            read("/dev/zero")


@pytest.mark.parametrize("stage", ["input", "fusion", "llvm", "ptx", "nothing"])
def test_the_command_prints_no_escapes(stage, tmp_path, capsys):
    path = write(tmp_path, {"a\x1b]0;.hlo": awkward.MODULE}) / "a\x1b]0;.hlo"
    assert main(["show", str(path), "--stage", stage]) == 2 * (stage == "nothing")
    out, err = capsys.readouterr()
    assert (out or err) and not re.search("[\x1b\a\x9b]", out + err)


def test_messages_and_reprs_have_no_escapes():
    with pytest.raises(HloError) as raised:
        explorer.load("x = f32[] parameter(0) \x1b]0;title\a")
    assert "\x1b" not in str(raised.value) + repr(explorer.explore(awkward.MODULE, target="interpreter"))


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_awkward_names_stay_out_of_the_code(target):
    x = np.arange(1, 33, dtype=np.float32).reshape(4, 8)
    module = explorer.load(awkward.MODULE)
    for op in module.entry.instructions:  # no text can spell such a name
        op.name = op.lineage.name = op.name + awkward.AWKWARD
    program = explorer.compile(module, target)
    np.testing.assert_allclose(program(x)[0], np.log(x).sum(1), rtol=1e-5)
    code = [stage.text for stage in program.trace.stages if stage.name in ("llvm", "ptx")]
    assert code and not any("</script>" in text or "größe" in text for text in code)


def test_labels_stay_text_in_svg_and_dot():
    module = explorer.load(CLEAN)
    module.entry.root.name = awkward.LABEL
    html = stored.StoredView(documents_of(explorer.explore(module, target="interpreter"))).bundle()["text/html"]
    picture = ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]+)', html)[1]))
    assert any(text.startswith(awkward.LABEL.partition("\n")[0]) for text in picture.itertext())
    assert r"&quot;];&lt;b&gt;&amp;lt;\\N  \\ \n" in graph._edge_label(awkward.LABEL, "4 B")


def test_a_message_cannot_end_a_reports_script(tmp_path):
    explorer.explore(CLEAN, target="interpreter").save(path := tmp_path / "x.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"unfused": {"missing": awkward.AWKWARD}}))
    explorer.explore(path).save(tmp_path / "x.html")
    data = (tmp_path / "x.html").read_text().partition('id="documents">')[2].partition("</script>")[0]
    assert awkward.MARKUP.rpartition("/")[2] in json.loads(data)["unfused"]["error"]


def test_a_message_does_not_quote_the_file_that_a_location_names(tmp_path):
    (tmp_path / "key").write_text("secret\n")
    faulty = STABLEHLO.replace("%a, %a : (tensor<2xf32>, tensor<2", "%a, %b : (tensor<2xf32>, tensor<3")
    with pytest.raises(HloError, match=f" {tmp_path}/key:1:1.*same shape") as raised:
        explorer.load(faulty.replace("my model.py", f"{tmp_path}/key"))
    assert "secret" not in str(raised.value)


def test_a_pipe_that_metadata_names_is_not_opened_for_source(tmp_path):
    os.mkfifo(pipe := tmp_path / "model.py")
    text = f'x = f32[] parameter(0), metadata={{source_file="{pipe}" source_line=1}}'
    explorer.explore(text, target="interpreter").save(tmp_path / "x.json", source=True)
    assert "python" not in [stage.kind for stage in explorer.explore(tmp_path / "x.json").stages]


def test_opening_runs_writes_and_takes_in_nothing(tmp_path, monkeypatch):
    own = write(tmp_path / "own", {"model.py": "secret = open('ran', 'w')\n" * 99})
    files = {name: text.replace("model.py", f"{own}/model.py") for name, text in DUMP.items() if isinstance(text, str)}
    write(own, {"dump.zip": zipped({f"../{name}": text for name, text in files.items()}), "a.hlo": files[min(files)]})
    monkeypatch.chdir(own)
    monkeypatch.setattr(tempfile, "tempdir", str(write(tmp_path / "temporary", {})))
    monkeypatch.setattr(Executable, "__init__", None)  # nothing of ours runs without one
    before = set(tmp_path.rglob("*"))
    for name in ("dump.zip", "a.hlo"):
        explorer.explore(name, target="interpreter" if name == "a.hlo" else None).save(saved := tmp_path / "x.json")
        trace = explorer.explore(saved)
        assert not any("secret" in stage.text for stage in trace.stages) and "secret" not in saved.read_text()
    assert set(tmp_path.rglob("*")) - before == {saved}
