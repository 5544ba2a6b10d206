import contextlib

import pytest

from tests.support.talk import Talk


@pytest.fixture
def talk(tmp_path, provider):
    """Each module says which providers, with a fixture or parameter named `provider`."""
    with contextlib.closing(Talk(tmp_path, provider)) as session:
        yield session
