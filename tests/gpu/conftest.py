import pytest

pytest.register_assert_rewrite("machine", "truth")

from machine import Gpu, find_machine  # noqa: E402


@pytest.fixture(scope="session")
def machine():
    return find_machine()


@pytest.fixture
def gpu(space, machine):
    return Gpu(space, machine)
