"""Trains with JAX and optax for 20 steps, in the style that its argument names. Prints its losses."""

import contextlib
import enum
import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax

style = sys.argv[1]
optimizer = optax.adam(1e-2)
weights = {"w": jnp.asarray(np.linspace(-0.1, 0.1, 64 * 64, dtype=np.float32).reshape(64, 64))}
state = optimizer.init(weights)


def loss_of(weights, x):
    return jnp.mean((x @ weights["w"] - 1) ** 2)


def apply(weights, state, gradients):
    updates, state = optimizer.update(gradients, state, weights)
    return optax.apply_updates(weights, updates), state


def update(weights, state, x):
    loss, gradients = jax.value_and_grad(loss_of)(weights, x)
    # Another scalar comes first, so that the loss is told by what it is.
    return *apply(weights, state, gradients), jnp.mean(x), loss


def update_or_evaluate(weights, state, x, trains):
    return update(weights, state, x) if trains else (weights, state, jnp.mean(x), jnp.sum(x))


gradient, jitted_apply = jax.jit(jax.value_and_grad(loss_of)), jax.jit(apply)
flagged, evaluate = jax.jit(update_or_evaluate, static_argnums=3), jax.jit(loss_of)


def split(apply):
    def step(weights, state, x):
        loss, gradients = gradient(weights, x)
        return *apply(weights, state, gradients), None, loss

    return step


def with_flag(off, on):
    def step(weights, state, x):
        flagged(weights, state, x, off)
        return flagged(weights, state, x, on)

    return step


def after_evaluating(weights, state, x):
    gradient(weights, 100 * x)
    return split(jitted_apply)(weights, state, x)


def with_checks(step):
    def checked(*arguments):
        if len(losses) == 10:
            jax.config.update("jax_debug_nans", True)
        with jax.debug_infs(True) if len(losses) in (0, 15) else contextlib.nullcontext():
            return step(*arguments)

    return checked


def by_hand(weights, state, x):
    loss, gradients = gradient(weights, x)
    return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradients), state, None, loss


def with_metrics(weights, state, x):
    weights, state, mean, loss = update(weights, state, x)
    return weights, state, {"accuracy": mean, "loss": jax.lax.pmean(loss, "batch")}


def mapped(weights, state, x):
    *trained, metrics = pmapped(weights, state, x[None])
    return *trained, None, metrics["loss"][0]


random = np.random.default_rng(0)
batches = [
    random.random((32 + (step if style == "shapes" else 0), 64), np.float32) for step in range(20)
]
if style == "pmap":
    pmapped = jax.pmap(with_metrics, "batch")
    weights, state = jax.tree.map(lambda leaf: leaf[None], (weights, state))
if style == "debug_nans":
    jax.config.update("jax_debug_nans", True)
step = {
    "donated": lambda: jax.jit(update, donate_argnums=(0, 1)),
    "split": lambda: split(jitted_apply),
    "nested": lambda: jax.jit(split(jitted_apply)),
    "eager": lambda: split(apply),
    "flag": lambda: with_flag(False, True),
    "number": lambda: with_flag(0, 1),
    "enum": lambda: with_flag(*enum.IntEnum("Mode", {"evaluate": 0, "train": 1})),
    "evaluating": lambda: after_evaluating,
    "checks": lambda: with_checks(jax.jit(update)),
    "ahead": lambda: jax.jit(update).lower(weights, state, batches[0]).compile(),
    "pmap": lambda: mapped,
    "by_hand": lambda: by_hand,
}.get(style, lambda: jax.jit(update))()


def prepare_slowly():
    time.sleep(0.1)


losses = []
for x in batches:
    if style == "slow_host":
        prepare_slowly()
    weights, state, _, loss = step(weights, state, x)
    losses.append(loss)
    if style != "pmap":
        evaluate(weights, batches[0])
print(json.dumps([float(loss) for loss in losses]))
