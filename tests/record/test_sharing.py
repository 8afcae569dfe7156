"""The rules of the gate, text in and text out. tests/view/test_leaks.py searches whole exports."""

import base64
from pathlib import Path

import pytest

import explorer
from explorer.record.sharing import Gate, for_sharing, shared_message, shorten_paths, without_literals


def shared(text, kinds=("python", "hlo"), **keywords):
    record = for_sharing(explorer.explore(text, target="cpu")._record, **keywords)
    return "".join(stage.text for stage in record.stages if stage.kind in kinds)


@pytest.mark.parametrize("path", ["/home/my name/model.py", r"C:\\Users\\my name\\model.py", "my name/sub/model.py"])
def test_paths_become_file_names(path):
    table = f'HloModule m\n\nFileNames\n1 "{path}"\n\n'
    text = f'{table}x = f32[2] parameter(0)\ny = abs(x), metadata={{op_name="jit(f)/a/b.c" source_file="{path}"}}'
    assert "my name" not in shared(text) and '1 "model.py"' in shared(text) and '"jit(f)/a/b.c"' in shared(text)
    assert path in shared(text, paths=True)


def test_a_librarys_file_is_still_told_from_the_users():
    path = "/home/me/env/site-packages/flax/linear.py"
    text = f'HloModule m\n\nFileNames\n1 "{path}"\n\nx = f32[2] parameter(0), metadata={{source_file="{path}"}}'
    assert shared(text).count('"<library>/linear.py"') >= 2 and "home" not in shared(text)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("cannot read /home/me/dump/a.txt: 3 GB/s", "cannot read a.txt: 3 GB/s"),
        ("copied /a/b.txt to /c/d.txt", "copied b.txt to d.txt"),
        ("in=/a/b.txt out=/c/lr=0.1/d.txt", "in=b.txt out=d.txt"),
        ('"jit(f)/call[name=k at /srv/my work (old)/m.py:3]/mul"', '"jit(f)/call[name=k at m.py:3]/mul"'),
        ('"call[name=k at src/secret/m.py:3]"', '"call[name=k at m.py:3]"'),
        ('"jit(f)//srv/private/m.py"', '"jit(f)/m.py"'),
        (r'"k at C:\\Program Files (x86)\\O\'Neil\\m.py:3"', '"k at m.py:3"'),
        (r"k at D:\Users\new name\m.py:3", "k at m.py:3"),
        ("k at C:/Users/me/m.py", "k at m.py"),
        (r"k at \\server\share\m.py", "k at m.py"),
        (r'"{\"file\":\"/srv/private/my model.py\"}"', r'"{\"file\":\"my model.py\"}"'),
        (r'"{\"file\":\"C:\\\\Users\\\\me\\\\m.py\"}"', r'"{\"file\":\"m.py\"}"'),
        (r'{"file":"\/srv\/private\/m.py"}', '{"file":"m.py"}'),
        (r'"loc(\22/srv/private/m.py\22:3)"', r'"loc(\22m.py\22:3)"'),
        (r'"first\n/srv/private/m.py\nlast"', r'"first\nm.py\nlast"'),
        (r'"/home/j\303\274rgen/m.py"', '"m.py"'),
        ("['/runs/2024-01-01T12:30:00/Doe, J/w.npy', '~/x/y.npy']", "['w.npy', 'y.npy']"),
        ("file:///srv/private/m.py and gs://bucket/run/w.npz", "file:m.py and gs:w.npz"),
        ("cannot read dumps/private/m.txt", "cannot read m.txt"),
        ("../private/m.py", "m.py"),
        ("-I/opt/private/x.h", "-Ix.h"),
        ('dir="/home/my name"', 'dir="..."'),
        ("there is no folder /home/me/secret/", "there is no folder ..."),
        ('!DIFile(filename: "sub/k.py", directory: "/home/me")', '!DIFile(filename: "k.py", directory: "")'),
        ('#loc1 = loc("sub/my dir/m.py":3:4)', '#loc1 = loc("m.py":3:4)'),
        ('.file 1 "sub/dir/m.py"', '.file 1 "m.py"'),
    ],
)
def test_a_path_in_any_text_becomes_its_file_name(text, wanted):
    assert shorten_paths(text) == wanted == shorten_paths(wanted)


@pytest.mark.parametrize(
    "text",
    [
        'op_name="jit(f)/transpose(jvp(Dense_0))/ij,jk->/jit(<lambda>)/a/b.c"',
        "op_name=\"params['mlp/~/linear_0']['w']\"",
        "(f32[2], /*index=5*/f32[2], /*index=6*/f32[])",
        "// a/b.c",
        "y = a / b / c.1",
        "k = i // 4 + j//8/2.x",
        "see https://example.org/a/b.html",
        '#loc2 = loc("jit(f)/a/mul"(#loc1))',
    ],
)
def test_what_is_no_path_stays(text):
    assert shorten_paths(text) == text


def test_a_file_that_metadata_names_is_read_only_on_request(tmp_path):
    (tmp_path / "model.py").write_text("secret = 1\n")
    text = f'x = f32[2] parameter(0)\ny = abs(x), metadata={{source_file="{tmp_path}/model.py" source_line=1}}'
    assert "secret" not in shared(text) and "secret" in shared(text, source=True)


@pytest.mark.parametrize(
    ("shape", "literal", "is_code"),
    [
        ("f32[]", "0.375", True),
        ("c64[]", "(0.375, 1.5)", True),
        ("u32[4]", "{13, 15, 26, 6}", True),
        ("s32[1]", "{50256}", True),
        ("f32[1]", "{0.375}", False),
        ("c64[1]", "{(0.375, 1.5)}", False),
        ("s32[2]", "{7, 70000}", False),
        ("s8[5]", "{1, 2, 3, 4, 5}", False),
        ("pred[5]", "{true, false, true, true, false}", False),
        ("(f32[1], s32[])", "({0.375}, 3)", False),
    ],
)
def test_scalars_and_a_few_small_whole_numbers_are_code(shape, literal, is_code):
    text = f"x = f32[50257] parameter(0)\nw = {shape} constant({literal})\ny = tuple(x, w)"
    assert (f"constant({literal})" in shared(text)) == is_code
    assert f"constant({literal})" in shared(text, values=True)


def test_a_scalar_stays_readable_beside_data_and_one_cut_from_data_does_not():
    text = """x = f32[] parameter(0)
    w = f32[5] constant({1.25, 7.375, 3.5, 4.5, 5.5})
    one = f32[1] slice(w), slice={[1:2]}
    element = f32[] reshape(one)
    half = f32[] constant(0.625)
    y = multiply(x, element)
    z = add(y, half)"""
    for kind, element, scalar in [("hlo", "7.375", "0.625"), ("loops", "7.375", "0.625"), ("llvm", "7.375", "6.25")]:
        assert element in shared(text, [kind], values=True)
        assert element not in shared(text, [kind]) and scalar in shared(text, [kind])


def test_a_kernel_with_no_data_stays_whole():
    text = "x = f32[5] parameter(0)\nw = f32[5] constant({1.25, 7.375, 3.5, 4.5, 5.5})\ny = add(x, w)\nz = tanh(y)"
    record = explorer.explore(text)._record
    for stage, copy in zip(record.stages, for_sharing(record).stages):
        if stage.target:
            code = [[line for line in each.lines if line.kernel] for each in (stage, copy)]
            assert code[0] == code[1]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("c = f32[2] constant({1.5, 2.5}), x={1}", "c = f32[2] constant({...}), x={1}"),
        ("c = f32[900] constant({1.5, 2.5…\nnext", "c = f32[900] constant({...}\nnext"),
        (
            "c = f32[2] custom-call(), literal=f32[2] {1.5, 2.5}, y=1",
            "c = f32[2] custom-call(), literal=f32[2] {...}, y=1",
        ),
        ('dense<"0xDEADBEEF"> : tensor<1xf32>', "dense<...> : tensor<1xf32>"),
        (
            "dense<1.5> : tensor<9xf32>, dense<1.5> : tensor<f32>",
            "dense<...> : tensor<9xf32>, dense<1.5> : tensor<f32>",
        ),
        ("{w = array<f32: 1.5, 2.5>, d = array<i64: 4096>}", "{w = array<f32: ...>, d = array<i64: 4096>}"),
        ("replica_groups = dense<[[0, 1, 2, 3, 4]]>", "replica_groups = dense<[[0, 1, 2, 3, 4]]>"),
    ],
)
def test_literals_are_taken_out_of_any_text(text, wanted):
    assert without_literals(text) == wanted == without_literals(wanted)


def test_a_message_keeps_its_shapes_and_loses_a_quoted_piece_of_a_literal():
    message = "f32[4096,1024]{1,0} has dimensions={0,1,2,3,4}\n  …7.25, 8.5}, {9.125, oops, 70001, 70002…"
    assert shared_message(message) == "f32[4096,1024]{1,0} has dimensions={0,1,2,3,4}\n  …..., oops, ...…"


BODY = base64.b64encode(b"ML\xefR /srv/private/m.py").decode()


@pytest.mark.parametrize(
    ("config", "private"),
    [
        (f'{{"custom_call_config":{{"body":"{BODY}"}}}}', BODY),
        (r'"ML\357R\001\000private/m.py\000"', "private"),
        (r'{ir = "ML\EFR\0Dprivate\00", grid = 4 : i32}', "private"),
        (rf'{{ir = "{{\22body\22: \22{BODY}\22}}"}}', BODY),
        (r'"\315\314\214?"', "315"),
        ('{"scales":[1.375,2.5],"tile":[128,4096]}', "1.375"),
        ("{w = dense<[1.375, 2.5]> : tensor<2xf32>}", "1.375"),
    ],
)
def test_a_backend_config_loses_its_payload_and_still_parses(config, private):
    call = f'y = f32[2] custom-call(x), custom_call_target="SPMDFullToShardShape", backend_config={config}'
    text = f"x = f32[2] parameter(0)\n{call}"
    assert private in shared(text, paths=True, values=True) and private not in shared(text)
    assert explorer.load(shared(text)).entry.root["custom_call_target"] == "SPMDFullToShardShape"


def test_a_summary_that_quotes_elements_gives_way_to_its_twin():
    document = {"rows": [{"summary": "7.5 is not 8.5", "without_elements": "differs"}]}
    record = explorer.explore("x = f32[2] parameter(0)")._record
    assert (
        "7.5" not in str(Gate(record).document(document)) and Gate(record, values=True).document(document) == document
    )


def test_a_piece_of_the_module_in_a_finding_loses_a_static_argument():
    text = "a = f32[] constant(7.375)\nb = f32[] constant(2.5)\nc = add(a, b)"
    gate = Gate(explorer.explore(text)._record, private_numbers=[7.375])
    assert gate.measurements({"values": {"text": text}}) == {"values": {"text": text.replace("7.375", "{...}")}}


def test_a_problem_names_its_file_without_a_relative_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := Path("my secret", "work")).mkdir(parents=True)
    (folder / "m.hlo").write_text("x = f32[2] parameter(0)\ny = f32[3] abs(x)")
    (problem,) = for_sharing(explorer.explore(folder / "m.hlo")._record).problems
    assert str(problem).startswith("m.hlo, line 2")
