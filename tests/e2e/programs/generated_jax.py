"""Makes a JAX loop of random parts, and prints all that it does. Usage: generated_jax.py SEED"""

import random
import sys

import generated_life
import jax
import jax.numpy as jnp
import optax

draw = random.Random(int(sys.argv[1]))
optimizer = draw.choice([optax.sgd, optax.adam])(0.01)
returns_loss, reads_loss = draw.random() < 0.7, draw.random() < 0.5


def update(weight, state):
    loss, gradient = jax.value_and_grad(lambda each: jnp.tanh(each @ each.T).mean())(weight)
    change, state = optimizer.update(gradient, state)
    return optax.apply_updates(weight, change), state, loss if returns_loss else None


def train_step():
    global weight, state
    weight, state, loss = compiled(weight, state)
    if reads_loss:
        print(loss)


compiled = jax.jit(update, donate_argnums=draw.choice([(), (0, 1)]))
weight = jnp.eye(draw.choice([8, 256]))
state = optimizer.init(weight)
places = generated_life.draw_places(draw)
generated_life.live(draw, lambda _: draw.choice(places)(train_step), lambda: print(weight.sum()))
