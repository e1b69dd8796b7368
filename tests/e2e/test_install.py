from harness import BUILD
from installed import assert_runs_the_main_job, assert_serves_cmake


def test_an_installation_works_wherever_it_is_moved(space):
    space.plain("cmake", "--install", BUILD, "--prefix", space.path / "first")
    prefix = (space.path / "first").rename(space.path / "some where")
    assert_runs_the_main_job(space, prefix, is_package=False)
    assert_serves_cmake(space, prefix)
    for page in ("man1/profrun.1", "man3/profrun.3", "man7/profrun-protocol.7"):
        assert (prefix / "share/man" / page).exists()
