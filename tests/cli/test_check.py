import json
import os
import threading
from pathlib import Path

import pytest

from explorer.cli import main
from tests.answers.guard.programs import DOT, PRODUCT, TANH, chain, loop, trace
from tests.xla.profiles.built import Op, Run, gpu


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("old.hlo").write_text(chain(DOT, TANH))
    Path("new.hlo").write_text(chain(DOT, TANH, DOT, first_line=20))

    def command(words, status=0):
        assert main(words.split()) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in words else printed.err if status == 2 else printed.out

    return command


def test_old_is_a_source_a_saved_trace_or_a_baseline(command):
    assert command("check old.hlo --save base.json").startswith("Wrote base.json")
    trace(chain(DOT, TANH)).save("trace.json")
    said = [command(f"check new.hlo --against {old} --json", 1) for old in ("old.hlo", "trace.json", "base.json")]
    assert said[0] == said[1] == said[2] and said[0]["passes"] is False
    [line] = said[0]["figures"][1]["lines"]
    assert (line["source"], line["old"], line["new"]) == ("model.py:22", 0, PRODUCT)
    assert command("check old.hlo --against base.json").startswith("step is no worse")


def test_a_saved_trace_is_not_compiled_again_by_the_flags_for_both(command):
    trace(chain(DOT, TANH)).save("trace.json")
    assert "The options were none, and are now" in command("check old.hlo --set fast_math=true --against trace.json")


def test_margins_are_shares_or_percentages(command):
    rest = "check new.hlo --against old.hlo --kernels off --bytes off --peak 300%"
    command(f"{rest} --flops 1")
    command(f"{rest} --flops 100%")
    command(f"{rest} --flops 99%", 1)
    for wrong in ("-1", "nan", "much", "5%%"):
        with pytest.raises(SystemExit, match="2"):
            command(f"{rest} --flops={wrong}")


def test_bad_input_is_never_status_1(command):
    Path("broken.hlo").write_text(chain("add({0})"))
    command("check old.hlo --save base.json")
    before = Path("base.json").read_bytes()
    for words, cause in {
        "new.hlo": "nothing to check against",
        "new.hlo --against none.json": "cannot read none.json",
        "base.json --against old.hlo": "is a baseline",
        "broken.hlo --against base.json": "does not compile",
        "broken.hlo --save base.json": "does not compile",
        "new.hlo --against base.json --save base.json": "would overwrite the input",
        "new.hlo --against base.json --allow nothing": "no kind of finding",
    }.items():
        assert cause in command(f"check {words}", 2)
    assert Path("base.json").read_bytes() == before


@pytest.mark.parametrize("old", ["old.hlo", "base.json"])
def test_old_may_come_through_a_pipe(command, old):
    command("check old.hlo --save base.json")
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[Path(old).read_bytes()], daemon=True).start()
    assert "model.py:22" in command("check new.hlo --against pipe", 1)


def test_of_a_dump_the_module_of_the_baseline_is_checked(command):
    command("check old.hlo --save base.json")
    Path("dump").mkdir()
    Path("dump/module_0001.step.cpu_after_optimizations.txt").write_text(chain(DOT, TANH))
    Path("dump/module_0002.init.cpu_after_optimizations.txt").write_text(chain(*[DOT] * 9).replace("step", "init"))
    assert "The compiler was explorer, and is now xla." in command(
        "check dump --against base.json --bytes 9 --peak 9 --kernels 9"
    )


def test_kernels_are_listed_with_the_costs_of_a_run(command):
    rows = command("kernels new.hlo --target cpu --json")
    kernels = trace(Path("new.hlo")).kernels
    assert {(row["name"], row["flops"], row["bytes"]) for row in rows} == {(k.name, k.flops, k.bytes) for k in kernels}
    assert [row["source"] for row in rows] == ["model.py:20", "model.py:22"]
    for steps, cells in {3: ["3", "1.57", "MFLOP"], None: ["unknown", "524", "kFLOP/launch"]}.items():
        Path("loop.hlo").write_text(loop(steps, DOT))
        assert command("kernels loop.hlo --target cpu").splitlines()[3].split()[1:4] == cells


def test_the_kernels_of_a_profile_come_slowest_first(command):
    gpu([Run("jit_f", [Op("quick", 5), Op("slow", 50)])]).write(Path("run.xplane.pb"))
    rows = command("kernels run.xplane.pb --json")
    assert [(row["name"], row["seconds"]) for row in rows] == [
        ("slow", pytest.approx(50e-6)),
        ("quick", pytest.approx(5e-6)),
    ]


def test_the_remedy_for_a_module_that_does_not_compile_is_a_flag(command, capsys):
    Path("sent.hlo").write_text(chain("collective-permute({0}), source_target_pairs={{{{0,1}}}}"))
    assert main(["kernels", "sent.hlo"]) == 0
    printed = capsys.readouterr()
    assert "did not compile" in printed.out and "Compile with --set replicas=2." in printed.err
