"""StableHLO as other programs than JAX's printer write it."""

import gzip
import io
import struct
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import explorer
from explorer import HloError
from explorer.cli import commands, main
from explorer.jupyter import magics

X = np.arange(12, dtype=np.float32).reshape(4, 3) / 8


def run(source, *arguments):
    return explorer.compile(source, "interpreter")(*arguments)


def function(x):
    return jnp.tanh(x) * X[0] + x.sum(0)


def as_an_export_is_saved(bytecode):
    """A flatbuffer with only the module's field. `Exported.serialize` needs a package that jax does not bring."""
    fields = struct.pack("<16H", 32, 8, *[0] * 13, 4)
    return struct.pack("<I", 36) + fields + struct.pack("<iII", 32, 4, len(bytecode)) + bytecode


@pytest.fixture(scope="module")
def bytecodes():
    jax.jit(function).lower(X).compiler_ir().operation.write_bytecode(plain := io.BytesIO())
    any_rows = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("rows"), 3), X.dtype)
    portable, polymorphic = (jax.export.export(jax.jit(function))(x).mlir_module_serialized for x in (X, any_rows))
    return {
        "plain": plain.getvalue(),
        "portable": portable,
        "polymorphic": polymorphic,
        "export": bytearray(as_an_export_is_saved(polymorphic)),
    }


@pytest.mark.parametrize("kind", ["plain", "portable", "polymorphic", "export"])
def test_bytecode_through_each_door(bytecodes, kind, tmp_path, monkeypatch, capsys):
    np.testing.assert_allclose(run(bytecodes[kind], X), function(X), rtol=1e-6)
    module = explorer.load(bytecodes[kind])
    assert ("rows" in str(module)) == (kind in ("polymorphic", "export"))
    (path := tmp_path / "forward.bytecode").write_bytes(gzip.compress(bytecodes[kind]))
    assert str(explorer.explore(path, target="interpreter").module) == str(module)
    assert str(magics._Magics(InteractiveShell()).hlo(f"{path} --target interpreter").module) == str(module)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(bytecodes[kind])))
    commands.standard_input.cache_clear()
    assert main(["show", "-", "--stage", "input", "--target", "interpreter"]) == 0
    assert capsys.readouterr().out == str(module)


def test_bytecode_that_was_cut_off(bytecodes):
    with pytest.raises(HloError, match="damaged or cut off"):
        explorer.load(bytecodes["portable"][:-40])


def func(head, op="stablehlo.abs %x : tensor<3xf32>"):
    return f"func.func {head}(%x: tensor<3xf32>) -> tensor<3xf32> {{\n%y = {op}\nreturn %y : tensor<3xf32>\n}}\n"


def test_the_entry_is_the_function_that_nothing_calls():
    caller = func("@forward", "call @helper(%x) : (tensor<3xf32>) -> tensor<3xf32>")
    for text in (func("private @only"), func("@helper") + caller, f"module {{ {func('private @helper')}{caller} }}"):
        assert run(text, -X[1]).tolist() == X[1].tolist()
    with pytest.raises(HloError, match="may be its entry: a, b"):
        explorer.load(func("@a") + func("@b"))


def test_a_fault_in_a_function_of_another_name_is_pointed_at():
    with pytest.raises(HloError, match="undeclared") as raised:
        explorer.load("// by hand\n" + func("@forward", "stablehlo.abs %z : tensor<3xf32>"))
    assert (raised.value.line, raised.value.column) == (3, 20)


# (x - bias) over the number of rows, without the last row, where a mask allows it. ROWS is ? or a number.
FROM_TORCH = """module attributes {torch.debug_module_name = "Net"} {
  func.func @forward(%x: tensor<ROWSx3xf32>) -> tensor<?xf32> {
    %bias = stablehlo.constant dense_resource<bias> : tensor<3xf32>
    %mask = stablehlo.constant dense_resource<mask> : tensor<3xi1>
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %three = arith.constant 3 : i64
    %dim = tensor.dim %x, %c0 : tensor<ROWSx3xf32>
    %rows = arith.index_cast %dim : index to i64
    %0 = shape.shape_of %x : tensor<ROWSx3xf32> -> tensor<2xindex>
    %1 = shape.const_shape [3] : tensor<1xindex>
    %2 = shape.cstr_broadcastable %0, %1 : tensor<2xindex>, tensor<1xindex>
    %3 = shape.assuming %2 -> (tensor<ROWSx3xf32>) {
      %s = shape.broadcast %1, %0 : tensor<1xindex>, tensor<2xindex> -> tensor<2xindex>
      %b = stablehlo.dynamic_broadcast_in_dim %bias, %s, dims = [1]
          : (tensor<3xf32>, tensor<2xindex>) -> tensor<ROWSx3xf32>
      %d = stablehlo.subtract %x, %b : tensor<ROWSx3xf32>
      shape.assuming_yield %d : tensor<ROWSx3xf32>
    }
    %4 = tensor.from_elements %rows : tensor<i64>
    %5 = stablehlo.convert %4 : (tensor<i64>) -> tensor<f32>
    %6 = chlo.broadcast_divide %3, %5 : (tensor<ROWSx3xf32>, tensor<f32>) -> tensor<ROWSx3xf32>
    %7 = chlo.broadcast_select %mask, %6, %5 : (tensor<3xi1>, tensor<ROWSx3xf32>, tensor<f32>) -> tensor<ROWSx3xf32>
    %8 = arith.subi %rows, %one : i64
    %9 = arith.cmpi eq, %8, %zero : i64
    %end = arith.select %9, %rows, %8 : i64
    %start = arith.constant dense<0> : tensor<2xi64>
    %step = arith.constant dense<1> : tensor<2xi64>
    %limit = tensor.from_elements %end, %three : tensor<2xi64>
    %10 = stablehlo.real_dynamic_slice %7, %start, %limit, %step
        : (tensor<ROWSx3xf32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<?x3xf32>
    %11 = shape.shape_of %10 : tensor<?x3xf32> -> tensor<2xindex>
    %12 = shape.num_elements %11 : tensor<2xindex> -> index
    %13 = tensor.from_elements %12 : tensor<1xindex>
    %14 = stablehlo.dynamic_reshape %10, %13 : (tensor<?x3xf32>, tensor<1xindex>) -> tensor<?xf32>
    return %14 : tensor<?xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      bias: "0x040000000000803F0000004000004040",
      mask: "0x01000000010001"
    }
  }
#-}
"""


@pytest.mark.parametrize(("rows", "x"), [("?", X), ("?", X[:2]), ("4", X)], ids=range(3))
def test_sizes_and_weights_as_torch_mlir_writes_them(rows, x):
    expected = np.where([True, False, True], (x - [1, 2, 3]) / len(x), len(x))[:-1].ravel()
    np.testing.assert_allclose(run(FROM_TORCH.replace("ROWS", rows) + "Exported.", x), expected, rtol=1e-6)


def test_each_text_has_its_own_weights_under_the_same_names():
    text = FROM_TORCH.replace("ROWS", "4")
    assert [run(each, X)[0] for each in (text, text.replace("0000803F", "00000000"))] == [-0.25, 0]


def test_a_weight_of_one_element_is_not_saved(tmp_path):
    text = """func.func @forward(%x: tensor<3xf32>) -> tensor<3xf32> {
      %a = stablehlo.constant dense_resource<bias> : tensor<1xf32>
      %b = stablehlo.broadcast_in_dim %a, dims = [0] : (tensor<1xf32>) -> tensor<3xf32>
      %0 = stablehlo.add %x, %b : tensor<3xf32>
      return %0 : tensor<3xf32> }
    {-# dialect_resources: { builtin: { bias: "0x04000000A4B3A8BE" } } #-}"""
    trace = explorer.explore(text, target="interpreter")
    trace.save(tmp_path / "trace.json")
    assert "0.3294" in str(trace.module) and "0.3294" not in (tmp_path / "trace.json").read_text()


def test_a_size_that_the_text_treats_apart_is_refused_at_the_call():
    with pytest.raises(HloError, match=r"shape \[1, 3\]"):
        run(FROM_TORCH.replace("ROWS", "?"), X[:1])


def test_two_run_time_sizes_are_never_stretched_silently():
    text = """func.func @forward(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
      %0 = chlo.broadcast_add %a, %b : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      return %0 : tensor<?xf32> }"""
    assert run(text, X[0], X[1]).tolist() == (X[0] + X[1]).tolist()
    with pytest.raises(HloError):
        run(text, X[0, :1], X[1])


@pytest.mark.parametrize("size", ["3", "?"])
def test_weights_that_were_left_out_are_constants_with_no_data(size):
    text = f"""func.func @main(%x: tensor<{size}xf32>) -> tensor<3xf32> {{
      %a = stablehlo.constant dense_resource<__elided__> : tensor<3xf32>
      %b = stablehlo.constant dense_resource<__elided__> : tensor<3xf32>
      %0 = stablehlo.subtract %a, %b : tensor<3xf32>
      return %0 : tensor<3xf32> }}"""
    module = explorer.load(text)
    assert not module.problems and [op["literal"] for op in set(module.entry.root.operands)] == [None, None]


def test_torch_mlirs_own_dialect_is_named():
    with pytest.raises(HloError, match=r"(?s)torch dialect.*output_type='stablehlo'"):
        explorer.load("func.func @f(%x: !torch.vtensor<[3],f32>) { return }")


def test_a_model_of_pytorch_is_told_the_way_to_hlo():
    class Net(type("Module", (), {"__module__": "torch.nn.modules.module"})):
        def __call__(self, x):
            raise AssertionError("it is not to be run")

    shell = InteractiveShell()
    shell.user_ns.update(net=Net(), x=X)
    doors = [
        explorer.load,
        explorer.compile,
        lambda net: explorer.explore(net, X),
        lambda net: explorer.explore(net.__call__),
    ]
    for door in (*doors, *(lambda _, line=line: magics._Magics(shell).hlo(line) for line in ("net", "net(x)"))):
        with pytest.raises(HloError, match=r"(?s)is PyTorch's.*To get HLO from PyTorch"):
            door(Net())
    assert "torch" not in sys.modules


def test_a_librarys_call_is_not_the_op_of_its_name():
    text = """func.func @main(%a: tensor<?x3xf32>) -> tensor<?x3xf32> {
      %0 = stablehlo.CALL : (tensor<?x3xf32>) -> tensor<?x3xf32>
      return %0 : tensor<?x3xf32> }
    func.func private @body(%a: tensor<?x3xf32>) -> tensor<?x3xf32> {
      %0 = stablehlo.negate %a : tensor<?x3xf32>
      return %0 : tensor<?x3xf32> }"""
    assert np.array_equal(run(text.replace("CALL", 'composite "my.tanh" %a {decomposition = @body}'), X), -X)
    with pytest.raises(HloError, match=r"cannot read my\.tanh"):
        explorer.load(text.replace("CALL", "custom_call @my.tanh(%a)"))


def test_arithmetic_on_a_size_and_a_bare_scalar():
    text = """func.func @f(%a: tensor<?x3xf32>, %s: i64) -> tensor<i64> {
      %zero = arith.constant 0 : index
      %three = arith.constant 3 : i64
      %d = tensor.dim %a, %zero : tensor<?x3xf32>
      %n = arith.index_cast %d : index to i64
      %q = arith.floordivsi %n, %three : i64
      %p = arith.cmpi sgt, %s, %n : i64
      %k = arith.extui %p : i1 to i64
      %z = arith.addi %q, %k : i64
      %r = tensor.from_elements %z : tensor<i64>
      return %r : tensor<i64> }"""
    assert [run(text, X, np.int64(s)) for s in (4, 5)] == [1, 2]
    with pytest.raises(HloError, match=r"cannot read arith\.trunci"):  # it keeps the low bit, and convert does not
        explorer.load(text.replace("cmpi sgt, %s, %n : i64", "trunci %n : i64 to i1"))
