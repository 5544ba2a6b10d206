import contextlib
import signal
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.support.bench import Bench
from tests.support.model import Model
from tests.support.world import Home, World

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Under `nohup` or `&`, every child would ignore these too. A handler is not inherited.
for ignored in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(ignored) == signal.SIG_IGN:
        signal.signal(ignored, lambda number, frame: None)


@pytest.fixture
def model():
    with contextlib.closing(Model()) as mock:
        yield mock
    assert not mock.refusals


def _world(home, tmp_path, model):
    workspace = tmp_path.resolve() / "workspace"
    workspace.mkdir()
    return contextlib.closing(World(home, workspace, model))


@pytest.fixture(scope="session")
def shared_home():
    with contextlib.closing(Home()) as home:
        yield home


@pytest.fixture
def shared(shared_home, tmp_path, model):
    """A new workspace and model on a hub that other tests use too. Leave its settings alone."""
    with _world(shared_home, tmp_path, model) as world:
        if not world.paths.record.exists():
            world.run("hub", "start")
        yield world


@pytest.fixture
def world(tmp_path, model):
    """A home of its own, with no hub yet: for tests that stop, kill or configure things."""
    with contextlib.closing(Home()) as home, _world(home, tmp_path, model) as fresh:
        yield fresh


@pytest.fixture
def bench(tmp_path):
    with contextlib.closing(Bench(tmp_path.resolve())) as agent:
        yield agent


@pytest.fixture
def confining():
    trial = "bwrap --ro-bind / / --proc /proc --unshare-pid --unshare-net true"
    if subprocess.run(trial, shell=True, capture_output=True).returncode:
        pytest.skip("bubblewrap cannot run here")
