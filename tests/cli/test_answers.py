import json

import numpy as np
import pytest

import explorer
from explorer.cli import main
from explorer.cli.answers import answer_commands
from tests.xla.profiles.built import Op, Run, gpu

TEXT = "x = f32[4] parameter(0)  y = log(x)  z = negate(y)"
NEEDED = {"sharding": ["y"], "history": ["y"], "neighbours": ["y"], "value": ["y"], "reads": ["z", "--index", "2"]}


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.hlo").write_text(TEXT)
    gpu([Run("jit_f", [Op("y", 5)])]).write(tmp_path / "m.xplane.pb")

    def ask(command, *flags, status=0):
        source = ["m.xplane.pb"] if command == "steps" else ["m.hlo", "--target", "cpu"]
        assert main([command, *source, *flags]) == status
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in flags else printed

    return ask


@pytest.mark.parametrize("command", [name for name, _, _ in answer_commands()])
def test_each_answer_prints_tables_or_json(ask, command):
    words = NEEDED.get(command, [])
    assert isinstance(ask(command, *words, "--json"), dict | list)
    printed = ask(command, *words)
    assert printed.strip() and "{'" not in printed


def test_a_command_gives_what_the_call_gives(ask):
    trace = explorer.explore(TEXT, target="cpu")
    assert ask("memory", "--json") == json.loads(json.dumps(trace.memory()))
    assert ask("find", "op:log").rstrip() == repr(trace.find("op:log"))
    assert [row["name"] for row in ask("neighbours", "x", "--radius", "2", "--json")] == ["x", "y", "z"]


def test_inputs_reach_an_answer_and_nan_is_a_string(ask):
    np.savez("x.npz", x=np.float32([1, -1, 1, 1]))
    assert ask("first-nan", "--inputs", "x.npz", "--json")["nan"]["name"] == "y"
    assert ask("value", "y", "--inputs", "x.npz", "--json")["array"]["first_elements"] == [0, "nan", 0, 0]


def test_a_wrong_name_is_bad_input(ask):
    assert "no instruction named w" in ask("value", "w", "--json", status=2)["error"]


def test_flags_are_read_by_their_parameters_types(ask, tmp_path):
    (tmp_path / "m.hlo").write_text(TEXT.replace("[4]", "[n]"))
    assert ask("memory", "--sizes", "n=1000", "--json")["peak"] == 8000
    for wrong in (["memory", "--sizes", "1000"], ["neighbours", "x", "--radius", "far"]):
        with pytest.raises(SystemExit, match="2"):
            ask(*wrong)


def test_no_nan_on_made_up_data_is_no_all_clear(ask):
    assert "chosen to avoid them" in ask("first-nan").splitlines()[0]


def test_sentences_wrap_between_words_as_tables_do(ask, monkeypatch):
    wide = ask("first-nan")
    monkeypatch.setenv("COLUMNS", "40")
    narrow = ask("first-nan")
    assert max(map(len, narrow.splitlines())) <= 40 < max(map(len, wide.splitlines()))
    assert narrow.split() == wide.split()
