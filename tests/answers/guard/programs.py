"""Modules with lines of Python in their metadata, so that no test of the guard waits for JAX."""

import explorer

DOT = "dot({0}, {0}), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
SORT = "sort({0}), dimensions={{1}}, to_apply=less"
TANH, EXP = "tanh({0})", "exponential({0})"
SIZE = 256
PRODUCT = 2 * SIZE**3
_LESS = "less { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT }\n"


def chain(*ops, first_line=10, folder="/home/ada/work", size=SIZE):
    """One op a line of model.py, each on the result of the one before."""
    lines = [
        f"v{k + 1} = f32[{size},{size}] {op.format(f'v{k}')}, "
        f'metadata={{source_file="{folder}/model.py" source_line={first_line + k}}}'
        for k, op in enumerate(ops)
    ]
    body = "\n".join([f"v0 = f32[{size},{size}] parameter(0)", *lines])
    return f"HloModule step\n{_LESS * (SORT in ops)}ENTRY main {{\n{body}\n}}"


def loop(bound, *ops):
    """With no `bound`, an argument gives the number of steps."""
    steps = "\n".join(f"v{k + 1} = f32[64,64] {op.format(f'v{k}')}" for k, op in enumerate(ops))
    state = "p = (s32[], s32[], f32[64,64]) parameter(0)  i = get-tuple-element(p), index=0"
    state += "  n = get-tuple-element(p), index=1"
    end = "n" if bound is None else f"s32[] constant({bound})"
    return f"""HloModule step
        test {{ {state}  ROOT more = pred[] compare(i, {end}), direction=LT }}
        body {{ {state}  v0 = get-tuple-element(p), index=2
          {steps}
          ROOT next = tuple(add(i, s32[] constant(1)), n, v{len(ops)}) }}
        ENTRY main {{ x = f32[64,64] parameter(0)  n = s32[] parameter(1)
          ROOT done = while(tuple(s32[] constant(0), n, x)), condition=test, body=body }}"""


def trace(text, **keywords):
    return explorer.explore(text, **{"target": "cpu"} | keywords)
