import pytest

import explorer
from explorer.trace.sharing import for_sharing, shorten_paths


def shared(text, **keywords):
    record = for_sharing(explorer.explore(text, target="cpu")._record, **keywords)
    return "".join(stage.text for stage in record.stages if stage.kind in ("python", "hlo"))


@pytest.mark.parametrize("path", ["/home/my name/model.py", r"C:\\Users\\my name\\model.py", "my name/sub/model.py"])
def test_paths_become_file_names(path):
    table = f'HloModule m\n\nFileNames\n1 "{path}"\n\n'
    text = f'{table}x = f32[2] parameter(0)\ny = abs(x), metadata={{op_name="jit(f)/a/b.c" source_file="{path}"}}'
    assert "my name" not in shared(text) and '1 "model.py"' in shared(text) and '"jit(f)/a/b.c"' in shared(text)
    assert path in shared(text, paths=True)


def test_paths_in_messages_become_file_names():
    assert shorten_paths("cannot read /home/me/dump/a.txt: 3 GB/s") == "cannot read a.txt: 3 GB/s"


def test_a_file_that_metadata_names_is_read_only_on_request(tmp_path):
    (tmp_path / "model.py").write_text("secret = 1\n")
    text = f'x = f32[2] parameter(0)\ny = abs(x), metadata={{source_file="{tmp_path}/model.py" source_line=1}}'
    assert "secret" not in shared(text) and "secret" in shared(text, source=True)


def test_long_constants_are_values():
    text = f"x = f32[999] parameter(0)\nw = f32[999] constant({{{', '.join(map(str, range(999)))}}})\ny = add(x, w)"
    assert "997" in shared(text, values=True) and "997" not in shared(text)
