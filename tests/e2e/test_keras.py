"""Keras 3, on its torch and JAX backends."""

import json
import re

import pytest

from harness import FRAMEWORKS_PYTHON, needs_frameworks, steps_in

pytestmark = needs_frameworks

KERAS = """
import json, keras, numpy as np
keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(16), keras.layers.Dense(3)])
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile("adam", loss, metrics=["accuracy"])
x, y = np.random.rand(100, 8).astype("float32"), np.random.randint(0, 3, 100)
history = model.fit(x, y, batch_size=8, epochs=2, validation_split=0.2, verbose=0).history
model.predict(x, batch_size=25, verbose=0)
open("history.json", "w").write(json.dumps(history))
"""


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_keras_has_its_steps_epochs_metrics_and_validation(space, backend):
    env = {"KERAS_BACKEND": backend}
    space.plain(FRAMEWORKS_PYTHON, space.script(KERAS), env=env)
    history = json.loads((space.path / "history.json").read_text())
    options = "--start 8 --end 12 --strict"
    job = space.run(options, code=KERAS, python=FRAMEWORKS_PYTHON, env=env)
    assert json.loads((space.path / "history.json").read_text()) == history
    assert [line.split(" |")[0] for line in job.lines] == [
        "Training epoch 0, iteration 9/19",
        "Training epoch 1, iteration 19/19",
    ]
    stages = job.rank()["stages"]
    assert {name: stage["steps"] for name, stage in stages.items()} == {
        "fit": 20,
        "validate": 6,
        "predict": 4,
    }
    for name in ("loss", "accuracy"):
        assert stages["fit"]["metrics"][name]["last"] == pytest.approx(history[name][-1])
        last = stages["validate"]["metrics"][name]["last"]
        assert last == pytest.approx(history[f"val_{name}"][-1])
    assert job.windows() == [(8, 12, backend)]
    assert steps_in(job.trace()) == [8, 9, 10, 11]
    assert job.summary["warnings"] == []


def run_keras(space, backend, options, code):
    set_up = """
import keras, numpy as np, time
x = np.random.default_rng(0).random((80, 8), "float32")
def compiled(**options):
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(8)])
    model.compile("adam", "mse", **options)
    return model
def fit(model, **options):
    model.fit(x, x, batch_size=8, verbose=0, **options)
"""
    env = {"KERAS_BACKEND": backend}
    return space.run(options, code=set_up + code, python=FRAMEWORKS_PYTHON, env=env)


def iterations(job):
    return [line.split(" |")[0].rpartition(" ")[2] for line in job.lines]


def test_a_model_that_is_compiled_and_fitted_again_goes_on_counting(space):
    code = """
fit(model := compiled())
model.compile("sgd", "mse")
fit(model, initial_epoch=1, epochs=2)
"""
    job = run_keras(space, "jax", "--first-step 1000", code)
    assert iterations(job) == ["1009/1009", "1019/1019"]


def test_models_that_take_turns_each_have_their_own_count(space):
    code = """
first, second = compiled(), compiled()
for model in (first, first, second, first):
    fit(model)
"""
    assert iterations(run_keras(space, "jax", "", code)) == ["9/9", "19/19", "9/9", "29/29"]


def test_a_list_of_callbacks_without_a_model_has_its_steps(space):
    code = "fit(model := compiled()); fit(model, callbacks=keras.callbacks.CallbackList([]))"
    job = run_keras(space, "jax", "", code)
    assert (job.fit()["steps"], job.summary["warnings"]) == (20, [])


@pytest.mark.parametrize(
    ("policy", "together", "expected"), [("mixed_float16", 1, "29/29"), ("float32", 4, "8/8")]
)
def test_a_restored_model_resumes_its_count(space, policy, together, expected):
    code = f"""
keras.mixed_precision.set_global_policy("{policy}")
model = compiled(steps_per_execution={together})
# So that no update overflows, and is skipped.
model.optimizer.initial_scale = 1.0
fit(model, epochs=2)
model.save_weights("saved.weights.h5")
restored = compiled(steps_per_execution={together})
restored.optimizer.build(restored.trainable_variables)
restored.load_weights("saved.weights.h5")
fit(restored)
"""
    assert iterations(run_keras(space, "jax", "", code))[-1] == expected


def test_a_fit_for_each_batch_has_the_whole_loop_in_its_steps(space):
    code = """
model = compiled()
for _ in range(30):
    time.sleep(0.02)
    model.fit(x[:8], x[:8], verbose=0)
"""
    fit = run_keras(space, "torch", "--start 10 --end 20", code).fit()
    assert (fit["steps"], fit["capturing_steps"]["steps"]) == (30, 11)
    assert fit["step_time_ms"]["p50"] > 20


def test_each_evaluation_has_its_own_total(space):
    code = """
model = compiled(steps_per_execution=2)
def evaluate(epoch, logs):
    model.predict(x[:8], verbose=0)
    model.evaluate(x, x, batch_size=8, verbose=0)
callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=evaluate)]
fit(model, validation_data=(x[:24], x[:24]), callbacks=callbacks)
"""
    lines = run_keras(space, "jax", "", code).out.splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("Validation")] == ["2/2", "5/5"]


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_train_on_batch_is_a_step(space, backend):
    code = """
model, other = compiled(), compiled()
fit(model)
for index in range(10):
    loss = (other if index % 2 else model).train_on_batch(x, x)
    if index % 5 == 4:
        model.predict(x, verbose=0)
print(float(loss))
"""
    job = run_keras(space, backend, "", code)
    assert iterations(job) == ["9/9", "19"]
    # A progress line may come between the number and its newline.
    printed = re.search(r"^[\d.e-]+", job.out, re.MULTILINE)[0]
    assert job.fit()["metrics"]["loss"]["last"] == pytest.approx(float(printed))


def test_a_loop_by_hand_loses_no_step_to_a_prediction(space):
    code = """
model, optimizer = compiled(), keras.optimizers.Adam()
for index in range(12):
    model.zero_grad()
    model(x).square().mean().backward()
    optimizer.apply([each.value.grad for each in model.weights], model.weights)
    if index % 5 == 4:
        model.predict(x, verbose=0)
"""
    assert run_keras(space, "torch", "", code).fit()["steps"] == 12


def test_an_embedding_costs_no_flops(space):
    code = """
layers = [keras.layers.Embedding(5000, 8), keras.layers.Dense(4, use_bias=False)]
model = keras.Sequential([keras.Input((16,), dtype="int32"), *layers])
model.compile("sgd", "mse")
model.fit(np.ones((40, 16), "int32"), np.ones((40, 16, 4), "float32"), batch_size=8, verbose=0)
"""
    assert run_keras(space, "torch", "", code).fit()["flops_per_step"] == 6 * (8 * 4) * (8 * 16)
