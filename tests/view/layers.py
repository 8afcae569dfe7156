"""A model of any depth, with scopes and source lines, as text."""

# Each is a name, what follows it, a scope and a line of model.py.
_BLOCK = [
    ("square", "f32[64,128] multiply({x}, {x})", "norm/", 1),
    ("total", "f32[64] reduce(square{k}, zero), dimensions={{1}}, to_apply=sum", "norm/", 1),
    ("scale", "f32[64] rsqrt(total{k})", "norm/", 2),
    ("wide", "f32[64,128] broadcast(scale{k}), dimensions={{0}}", "norm/", 2),
    ("normed", "f32[64,128] multiply({x}, wide{k})", "norm/", 2),
    ("mixed", "f32[64,128] dot(normed{k}, w{k}), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}", "", 11),
    ("active", "f32[64,128] {activation}(mixed{k})", "", 12),
    ("out", "f32[64,128] add({x}, active{k})", "", 13),
]
_PARTS = ("attention", "mlp")
INSTRUCTIONS_IN_LAYER = len(_PARTS) * (len(_BLOCK) + 1)


def layers(count, activation="tanh"):
    lines = [
        "HloModule layers",
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }",
        "ENTRY main {",
        "x = f32[64,128] parameter(0)",
        "zero = f32[] constant(0)",
    ]
    x = "x"
    for number in range(count * len(_PARTS)):
        layer, part = divmod(number, len(_PARTS))
        k = f".{number}"
        lines.append(f"w{k} = f32[128,128] parameter({number + 1})")
        for name, rest, scope, line in _BLOCK:
            op_name = f"jit(model)/layer_{layer}/{_PARTS[part]}/{scope}{name}"
            metadata = f'op_name="{op_name}" source_file="model.py" source_line={line}'
            lines.append(f"{name}{k} = {rest.format(x=x, k=k, activation=activation)}, metadata={{{metadata}}}")
        x = f"out{k}"
    return "\n".join([*lines, "}"])
