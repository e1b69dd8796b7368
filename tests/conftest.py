import signal

import pytest

pytest.register_assert_rewrite("harness", "installed")

from harness import Space  # noqa: E402

# A shell starts background jobs with SIGINT ignored, and profrun would rightly pass that on.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def space(tmp_path):
    made = Space(tmp_path)
    yield made
    made.close()
