import numpy as np

import explorer

MAX = "max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = maximum(a, b) }\n"
SUM = "plus { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = add(a, b) }\n"

MASKED = (
    MAX
    + """ENTRY main {
  scores = f32[4,4] parameter(0)
  mask = pred[4,4] parameter(1)
  low = f32[] constant(-inf)
  lows = f32[4,4] broadcast(low), dimensions={}
  masked = select(mask, scores, lows)
  top = reduce(masked, low), dimensions={1}, to_apply=max
  tops = f32[4,4] broadcast(top), dimensions={0}
  shifted = subtract(masked, tops), metadata={source_file="/home/model.py" source_line=7}
  ROOT weights = exponential(shifted)
}"""
)


def masked_arguments():
    mask = np.tri(4, dtype=bool)
    mask[2] = False
    return np.arange(16, dtype=np.float32).reshape(4, 4), mask


def loop(state, start, body, steps):
    """`body` makes `next` of `x` and the counter `i`."""
    return f"""
test {{
  s = (s32[], {state}) parameter(0)
  k = get-tuple-element(s), index=0
  n = s32[] constant({steps})
  ROOT more = compare(k, n), direction=LT
}}
body {{
  t = (s32[], {state}) parameter(0)
  i = get-tuple-element(t), index=0
  x = get-tuple-element(t), index=1
  {body}
  one = s32[] constant(1)
  j = add(i, one)
  ROOT u = tuple(j, next)
}}
ENTRY main {{
  zero = s32[] constant(0)
  start = {state} {start}
  first = tuple(zero, start)
  loop = while(first), condition=test, body=body
  ROOT out = get-tuple-element(loop), index=1
}}"""


DRIFT = loop(
    "bf16[]",
    "constant(0)",
    "c = bf16[] constant(0.99)  term = multiply(c, c)  sum = add(x, term)  next = copy(sum)",
    400,
)

FAST_MATH = """
x = f32[3] parameter(0)
t = tanh(x)
zero = f32[] constant(0)
zeros = f32[3] broadcast(zero), dimensions={}
relu = maximum(t, zeros)
out = negate(relu)
"""


def interpreted(text, *arguments, **options):
    return explorer.explore(text, *arguments, target="interpreter", **options)
