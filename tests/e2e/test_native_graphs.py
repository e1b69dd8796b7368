"""A window's edges beside a native program's stream capture, on the simulated device."""

import pytest

from harness import BUILD, needs_sim, spans, wait_until

pytestmark = needs_sim

MODES = {"global": 0, "thread-local": 1, "relaxed": 2}


def run(space, backend, marks, stream, mode, first, last):
    """The window is for steps 3-5. A capture begins late in step `first`, and ends early in `last`."""
    options = f"--backend {backend} --start 3 --end 6".split()
    options += ["--step-range", "iteration"] if marks == "nvtx" else []
    client = BUILD / "tests/capturing_client"
    job = space.start(*options, "--", client, marks, stream, MODES[mode], first, last)
    # The window is saved while the program runs on.
    wait_until(lambda: job.process.poll() is not None or list(job.directory.glob("traces/rank*")))
    space.touch("done")
    return job.wait()


def steps_of_kernels(job):
    return sorted(int(event["name"].split()[1]) for event in spans(job.trace(), "kernel"))


@pytest.mark.parametrize("backend", ["cupti", "cuda"])
@pytest.mark.parametrize("marks", ["api", "nvtx"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("first", "last", "kernels"),
    [(2, 3, [3, 4, 5]), (5, 6, [3, 4, 5]), (1, 8, [])],
    ids=["opening", "closing", "both"],
)
def test_a_capture_that_cannot_be_seen_is_not_spoiled(
    space, backend, marks, mode, first, last, kernels
):
    job = run(space, backend, marks, "non-blocking", mode, first, last)
    assert job.windows() == [(3, 6, backend)]
    if backend == "cupti":
        assert steps_of_kernels(job) == kernels
        assert job.rank()["windows"][0]["dropped_records"] == 0


@pytest.mark.parametrize("backend", ["cupti", "cuda"])
@pytest.mark.parametrize(("first", "last", "window"), [(2, 3, (4, 6)), (5, 6, (3, 7))])
def test_an_edge_waits_for_the_capture_of_a_blocking_stream(space, backend, first, last, window):
    job = run(space, backend, "api", "blocking", "global", first, last)
    assert job.windows() == [(*window, backend)]
    if backend == "cupti":
        assert steps_of_kernels(job) == list(range(*window))
