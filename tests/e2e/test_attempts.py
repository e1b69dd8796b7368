"""Jobs of several processes in a row, or of several fit() calls, whose step numbers repeat."""

import pytest

from harness import PYTHON

DETECTED = "import toy; toy.train({})"
OWN = "import profrun\nfor _ in range({}): profrun.step()"
OWN_AFTER_OPTIMIZER = "import profrun, toy; toy.train({}, lambda step: profrun.step())"
ON_THE_PIPE = """
import os
with open(os.environ["PROFRUN_PIPE"], "w") as pipe: pipe.write('{{"event":"step","duration":1}}\\n' * {})
"""


@pytest.mark.parametrize(
    ("first", "second"),
    [(OWN, DETECTED), (ON_THE_PIPE, DETECTED), (DETECTED, OWN_AFTER_OPTIMIZER)],
    ids=["own, detected", "pipe, detected", "detected, own"],
)
def test_each_script_in_a_row_keeps_its_steps(space, first, second):
    a, b = space.script(first.format(7), "a.py"), space.script(second.format(12), "b.py")
    job = space.run("--", "sh", "-c", f"{PYTHON} {a}; {PYTHON} {b}")
    assert job.fit()["steps"] == 7 + 12
    assert "replace" not in job.err


def test_only_the_fit_that_was_captured_has_capturing_steps(space):
    code = """
        import lightning, toy
        class Module(lightning.LightningModule):
            def __init__(self): super().__init__(); self.net, self.optimizer = toy.model_and_optimizer()
            def training_step(self, batch): return toy.loss_of(self.net, batch[0])
            def configure_optimizers(self): return self.optimizer
        for _ in range(3):
            trainer = lightning.Trainer(max_epochs=1, barebones=True)
            trainer.fit(Module(), toy.loader(30))
    """
    job = space.run("--start 10 --end 20", code=code)
    assert job.windows() == [(10, 20, "torch")]
    counts = [
        job.fit()[kind]["steps"] for kind in ("first_steps", "capturing_steps", "steady_state")
    ]
    assert counts == [3, 11, 90 - 3 - 11]
