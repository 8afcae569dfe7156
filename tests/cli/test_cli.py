import contextlib
import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from jupyterlab.labapp import LabApp

from explorer.cli import commands, doctor, main

TOUR = Path("notebooks/01-tour.ipynb")


@pytest.fixture
def launches(monkeypatch, tmp_path):
    """tests/browser starts the real JupyterLab."""
    calls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LabApp, "launch_instance", calls.append)
    return calls


def test_lab_copies_the_tour_and_passes_arguments_on(launches):
    assert main(["lab", "--port", "9000", "--no-browser"]) == 0
    assert launches[0][:4] == ["--port", "9000", "--no-browser", f"--LabApp.default_url=/lab/tree/{TOUR.as_posix()}"]
    assert "%%hlo" in TOUR.read_text()
    shipped = Path(__file__).parents[2].glob("notebooks/*.ipynb")
    assert {path.name for path in TOUR.parent.iterdir()} == {path.name for path in shipped}


def test_lab_keeps_an_edited_tour(launches):
    TOUR.parent.mkdir()
    TOUR.write_text("mine")
    main(["lab"])
    assert TOUR.read_text() == "mine"


def test_lab_says_when_the_tour_cannot_be_placed(launches, capsys):
    TOUR.parent.write_text("a file in the folder's place")
    assert main(["lab"]) == 1
    assert "cannot put the tour" in capsys.readouterr().err and not launches


def test_an_unknown_command_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["labb"])
    assert "invalid choice" in capsys.readouterr().err


SCALE = "x.1 = f32[4] parameter(0)\nw = bf16[4] parameter(1)\nwide = f32[4] convert(w)\nROOT y = multiply(x.1, wide)"
CANCELS = "x = f32[4] parameter(0)\nk = f32[] constant(1e-39)\nb = f32[4] broadcast(k), dimensions={}\ny = add(x, b)"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my module.hlo").write_text(SCALE)

    def call(*arguments, stdin=b""):
        commands.standard_input.cache_clear()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main(arguments)
        out, err = capsys.readouterr()
        assert "\x1b" not in out + err
        return status, json.loads(out) if "--json" in arguments else out, err

    return call


def test_show_prints_a_stage_by_name_or_by_kind(cli):
    assert ".visible .entry" in cli("show", "my module.hlo", "--stage", "ptx")[1]
    assert "fusion(" in cli("show", "-", stdin=b"\xef\xbb\xbf" + SCALE.replace("\n", "\r\n").encode())[1]
    listed = cli("show", "my module.hlo", "--list", "--json", "--set", "fusion=false")[1]
    assert len(listed["kernels"]) == 2
    flags = ["--stage=llvm", "--set=fusion=false", "--kernel", listed["kernels"][1], "--json"]
    lines = cli("show", "my module.hlo", *flags)[1]["lines"]
    assert [line["origins"] for line in lines if "fmul" in line["text"]] == [["y"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "missing.hlo"], "cannot read missing.hlo"),
        (["show", "my module.hlo", "--stage=ptx", "--target=cpu"], "no stage ptx for cpu"),
        (["show", "my module.hlo", "--kernel=k"], "no kernel k"),
        (["show", "my module.hlo", "--set=fusoin=false"], "Did you mean fusion?"),
        (["show", "-"], "standard input, line 2"),
        (["run", "-"], "standard input, line 2"),
        (["diff", "-", "my module.hlo"], "standard input, line 2"),
        (["run", "my module.hlo", "--inputs=my module.hlo"], "not a file of plain arrays"),
        (["report", "my module.hlo", "-o", "nowhere/x.html"], "cannot write"),
    ],
)
def test_bad_input_ends_with_status_2(cli, arguments, message):
    status, out, err = cli(*arguments, stdin=b"x = f32[2] parameter(0)\ny = f32[3] abs(x)")
    assert (status, out) == (2, "") and message in err


def test_an_error_is_json_too(cli):
    assert cli("show", "-", "--json", stdin=b"x = f32[2] parameter(0)\ny = abs(x")[1]["line"] == 2


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_run_takes_and_gives_npz(cli, target):
    np.savez("in.npz", x=np.float32([1, 2, 3, np.inf]), arr_1=np.full(4, 2, ml_dtypes.bfloat16))
    flags = ["--target", target, "--inputs=in.npz", "--outputs=out.npz", "--check", "--json"]
    status, found, _ = cli("run", "my module.hlo", *flags)
    assert status == 0 and found["check"]["agrees"] and found["made_up"] == ""
    assert found["results"] == [{"shape": "f32[4]", "first_elements": [2, 4, 6, "inf"]}]
    assert (found["seconds"] is None) == (target == "sim")
    assert np.load("out.npz")["arr_0"].tolist() == [2, 4, 6, np.inf]


def test_run_names_what_it_made_up_and_refuses_a_stray_array(cli):
    np.savez("in.npz", w=np.ones(4, ml_dtypes.bfloat16))
    assert "Made-up data (seed 0): x.1\n" in cli("run", "my module.hlo", "--inputs=in.npz", "--target=sim")[1]
    np.savez("in.npz", z=np.ones(4))
    assert "z, which is no parameter" in cli("run", "my module.hlo", "--inputs=in.npz")[2]


def test_a_check_that_fails_or_cannot_be_made_shows_in_the_status(cli):
    np.savez("in.npz", np.zeros(4, np.float32))
    status, out, _ = cli("run", "-", "--compiler=xla", "--inputs=in.npz", "--check", stdin=CANCELS.encode())
    assert status == 1 and "✗ differs" in out  # XLA flushes subnormals to zero
    assert cli("run", "my module.hlo", "--target=interpreter", "--check")[0] == 3


def test_report_writes_html_or_a_trace_that_the_other_commands_take(cli):
    assert cli("report", "my module.hlo", "-o", "x.html", "--target=cpu")[0] == 0
    assert Path("x.html").read_text().startswith("<!doctype html>")
    assert cli("report", "my module.hlo", "-o", "x.json", "--target=cpu", "--run", "--json")[1]["problems"] == []
    assert json.loads(Path("x.json").read_text())["taken"]["timing"]["seconds"]
    assert cli("report", "x.json", "-o", "again.json", "--run")[0] == 0
    assert cli("diff", "x.json", "my module.hlo", "--stage=asm")[0] == 0
    assert cli("run", "x.json", "--target=sim", "--check")[0] == 0


def test_diff_ends_with_1_where_the_stage_differs(cli):
    status, out, _ = cli("diff", "-", "-", "--set-b=fusion=false", stdin=SCALE.encode())
    assert status == 1 and "b: main · fusion=False: 2 kernels" in out and "\n+" in out
    status, out, _ = cli("diff", "my module.hlo", "-", stdin=SCALE.replace("wide", "other").encode())
    assert status == 0 and "No difference" in out


def test_doctor_says_how_to_get_what_is_missing(cli, monkeypatch):
    monkeypatch.setattr(doctor.toolkit, "find_program", lambda name: None)
    status, out, _ = cli("doctor")
    assert status == 0 and "✓ compiler" in out and "For SASS: pip install 'hlo-explorer[cuda]'" in out
    monkeypatch.setattr(doctor.assets, "build_id", lambda: doctor.assets.script("absent.js"))
    status, found, _ = cli("doctor", "--json")
    assert status == 1 and not next(part for part in found["parts"] if part["name"] == "viewer")["found"]


def test_a_terminal_gets_colour_and_progress(cli):
    reader, terminal = pty.openpty()
    command = [sys.executable, "-c", "from explorer.cli import main; main()", "run", "my module.hlo", "--target=sim"]
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    with subprocess.Popen([*command, "--check"], stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        seen = b""
        with contextlib.suppress(OSError):  # Linux says so when the other end closes
            while more := os.read(reader, 1 << 16):
                seen += more
    assert b"Running on sim" in seen and "\x1b[32m✓".encode() in seen


def test_run_gives_optimised_text_to_our_compiler(cli):
    Path("last.hlo").write_text(
        "HloModule m, is_scheduled=true\nENTRY e {\n x = f32[4] parameter(0)\n ROOT y = f32[4] tanh(x)\n}"
    )
    assert cli("report", "last.hlo", "--run", "-o", "x.json")[0] == 0
    assert "agrees with a" in cli("diff", "last.hlo", "last.hlo", "--run")[1]
