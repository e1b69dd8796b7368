import signal

import pytest

pytest.register_assert_rewrite("harness", "installed")

import without_torch  # noqa: E402
from harness import Space  # noqa: E402

# A shell starts background jobs with SIGINT ignored, and nohup ignores SIGHUP. profrun would rightly
# pass that on.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--without-torch", action="store_true", help="skip the tests that need torch")


@pytest.fixture(scope="session", autouse=True)
def _shadow_torch(pytestconfig, tmp_path_factory):
    if pytestconfig.getoption("without_torch"):
        without_torch.shadow_packages(tmp_path_factory.mktemp("shadows"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Once a process has ended at a shadow of torch, neither a pass nor a failure means anything."""
    without_torch.forget_imports()
    try:
        return (yield)
    finally:
        without_torch.skip_if_imported()


@pytest.fixture
def space(tmp_path):
    made = Space(tmp_path)
    yield made
    made.close()
