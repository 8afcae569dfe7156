"""The programs of applications.py, each rewritten as one finding's remedy says.

`MENDS[name, kind](*arguments)` gives the mended function and its arguments, from those of the original.
"""

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.applications import rms

MENDS = {}


def mend(name, kind):
    return lambda make: MENDS.setdefault((name, kind), make)


@mend("long_attention", "large-temporary")
def attention_in_blocks(*arguments):
    def attend(q, k, v):
        def block(first):
            mask = first + jnp.arange(128)[:, None] >= jnp.arange(k.shape[1])
            return jax.nn.dot_product_attention(lax.dynamic_slice_in_dim(q, first, 128, 1), k, v, mask=mask)

        return jnp.moveaxis(lax.map(block, jnp.arange(0, q.shape[1], 128)), 0, 1).reshape(q.shape)

    return attend, arguments


@mend("gaussian_process", "large-temporary")
def expanded_square(*arguments):
    def likelihood(scales, x, y):
        x = x * scales
        distances = (x**2).sum(1)[:, None] + (x**2).sum(1) - 2 * x @ x.T
        factor = jnp.linalg.cholesky(jnp.exp(-distances / 2) + jnp.eye(len(x)))
        return y @ jax.scipy.linalg.cho_solve((factor, True), y) / 2 + jnp.log(jnp.diag(factor)).sum()

    return jax.value_and_grad(likelihood), arguments


@mend("decode_step", "loop-copy")
def cache_in_the_carry(*arguments):
    def step(weights, embedding, cache, token, at):
        def layer(carry, each):
            (x, keys, values), (w, number) = carry, each
            q, k, v = (rms(x) @ w["qkv"]).reshape(3, keys.shape[2], -1)
            keys, values = keys.at[number, at].set(k), values.at[number, at].set(v)
            scores = jnp.where(jnp.arange(keys.shape[1]) <= at, jnp.einsum("hd,thd->ht", q, keys[number]) / 8, -jnp.inf)
            x = x + jnp.einsum("ht,thd->hd", jax.nn.softmax(scores), values[number]).reshape(-1) @ w["out"]
            return (x + (jax.nn.silu(rms(x) @ w["gate"]) * (rms(x) @ w["up"])) @ w["down"], keys, values), None

        (x, *cache), _ = lax.scan(layer, (embedding[token], *cache), (weights, jnp.arange(len(cache[0]))))
        return embedding @ rms(x), tuple(cache)

    return step, arguments
