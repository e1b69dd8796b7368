import os
import signal

import pytest

pytest.register_assert_rewrite("causes", "harness", "installed")

import without_torch  # noqa: E402
from harness import Space, descendants, kill_all  # noqa: E402

# nohup ignores SIGHUP, and a script's background jobs ignore SIGINT and SIGQUIT. Children inherit
# that, and profrun would rightly pass it on. They do not inherit a handler that does nothing.
for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    config.addinivalue_line("markers", "whole_exit: its jobs shut Python down in full")
    config.addinivalue_line(
        "markers", "timed: it holds times against the job's own, and needs a core"
    )


def pytest_addoption(parser):
    parser.addoption("--without-torch", action="store_true", help="skip the tests that need torch")
    parser.addoption("--deadline", type=float, default=600, help="seconds after which a test fails")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Fails a test that blocks, with the stack where it did, and kills the processes it started."""
    # The tests of packages compile profrun.
    seconds = item.config.getoption("deadline") * (6 if item.path.parent.name == "packages" else 1)
    earlier = descendants(os.getpid())

    def expire(*_):
        kill_all(descendants(os.getpid(), without=earlier))
        pytest.fail(f"the test did not end within {seconds:g} s")

    previous = signal.signal(signal.SIGALRM, expire)
    # It repeats, since the test's own clean-up may block too.
    signal.setitimer(signal.ITIMER_REAL, seconds, 30)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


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
def space(tmp_path, request):
    made = Space(tmp_path, has_quick_exits=not request.node.get_closest_marker("whole_exit"))
    yield made
    made.close()
