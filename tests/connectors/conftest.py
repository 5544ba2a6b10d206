import contextlib

import pytest

from tests.support.chat import SlackMock, TelegramMock

MOCKS = {"telegram": TelegramMock, "slack": SlackMock}


@pytest.fixture(params=MOCKS)
def chat(request, world):
    """A mock service, which the settings of `world` point to."""
    with contextlib.closing(MOCKS[request.param]()) as mock:
        world.scripted()
        world.write_settings("clined.toml", f'[chat.{mock.name}]\napi_url = "{mock.url}"\n')
        yield mock
    assert not mock.faults


@pytest.fixture
def connect(world, chat):
    """Starts a connector, and waits until it has a hub."""

    def start(*flags, allowed=True, env=chat.tokens):
        listing = ("--allowed-user-id", chat.owner) if allowed else ()
        process = world.spawn("connect", chat.name, *listing, *flags, env=env)
        told = []
        for line in process.stderr:
            if "connected to" in line:
                return process
            told.append(line)
        raise AssertionError("".join(told))

    return start
