"""Whatever goes wrong around a run, its client is told and is not left waiting."""

import contextlib
import json
import shutil
import signal
import threading

import apsw
import psutil

from clined.cli.run import foreground
from clined.cli.views.say import SayView
from clined.core import events
from clined.core.events.run import Noticed
from clined.sdk.backends import dial_hub
from clined.sdk.client import Client
from tests.support.model import held, say
from tests.support.world import alive, until


def break_import(world, module):
    """Make `module` raise when it is imported, as after half an upgrade."""
    folder = world.home.root / "site"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(
        "import sys\n"
        "class Broken:\n"
        "    def find_spec(self, name, *_):\n"
        f"        if name == {module!r}: raise RuntimeError('half installed')\n"
        "sys.meta_path.insert(0, Broken())\n"
    )
    world.environment["PYTHONPATH"] = str(folder)


def test_a_provider_that_cannot_load_fails_its_own_runs_only(world):
    break_import(world, "clined.agent.providers.anthropic")
    assert "half installed" in world.json("do it", status=1)["text"]
    assert world.json(*world.scripted(say("done")), "do it")["text"] == "done"


def test_mcp_that_cannot_load_does_not_keep_a_run_waiting(world):
    break_import(world, "clined.agent.mcp.connection")
    flags = world.scripted(say("done"))
    world.write_settings("cline_mcp_settings.json", '{"mcpServers": {"a": {"command": "true"}}}')
    assert "half installed" in world.run(*flags, "--json", "do it", status=None).stdout


def test_a_run_ends_when_no_spoke_can_start(world):
    break_import(world, "clined.spoke.worker")
    flags = world.scripted(say("done"))
    world.write_settings("clined.toml", "[hub]\nspoke_timeout = 3")
    for client in [world.spawn(*flags, "--backend", name, "do it") for name in ("hub", "local")]:
        assert "clined hub logs" in client.communicate(timeout=60)[1]
        assert client.returncode == 1
    assert "half installed" in world.paths.hub_log.read_text()


def test_text_that_utf8_cannot_hold_does_not_stop_the_log(world):
    stored = {"script": {"settings": {"model": "/a\ud800"}}}
    world.write_settings(
        "providers.json", json.dumps({"lastUsedProvider": "script", "providers": stored})
    )
    assert world.json("do it", status=None)["model"]["id"] == "/a\ufffd"
    assert world.json(*world.scripted(say("done")), "do it")["text"] == "done"


def test_halves_of_a_character_are_joined_or_replaced():
    encoded = events.encode(Noticed("\ud83d\ude00 \udcff"))
    assert events.decode(encoded) == Noticed("\U0001f600 \ufffd")


def test_wait_sees_a_run_that_ends_while_it_attaches(world):
    session = world.zen(*world.scripted(held()), "do it")
    until(lambda: world.words("fx"))
    wire = world.wire()

    def described():
        return wire.call("session.get", session)["session"]

    with contextlib.closing(apsw.Connection(str(world.paths.log))) as slow_disk:
        slow_disk.set_busy_timeout(10_000)
        slow_disk.execute("BEGIN IMMEDIATE")
        wire.post("session.update", session, title="the commit that the others queue behind")
        until(lambda: not described()["participants"])
        waiter = world.spawn("wait", "--json", session)
        until(lambda: described()["participants"])
        wire.post("run.abort", session)
        until(lambda: described()["status"] == "aborted")
    assert "run_result" in waiter.communicate(timeout=30)[0]
    assert waiter.returncode == 1


def test_a_prompt_that_is_withdrawn_says_so(shared):
    session = shared.zen(*shared.scripted(held()), "do it")
    queued = shared.spawn("--id", session, "and then this")
    scripted = shared.spawn("--id", session, "--json", "and this")
    until(lambda: len(shared.events(session, "prompt.accepted")) == 3)
    shared.run("abort", session)
    assert "withdrawn" in queued.communicate(timeout=30)[1]
    result = json.loads(scripted.communicate(timeout=30)[0].splitlines()[-1])
    assert (result["type"], result["finishReason"]) == ("run_result", "aborted")
    assert queued.returncode == scripted.returncode == 1


def test_a_signal_before_the_prompt_is_stored_still_aborts_its_run(shared, monkeypatch):
    handlers, refused = {}, threading.Event()
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)

    class Interrupted(Client):
        def call(self, command, /, **payload):
            if command == "run.enqueue":
                handlers[signal.SIGINT](signal.SIGINT, None)
                refused.wait(30)
            try:
                return super().call(command, **payload)
            finally:
                refused.set()

    _, provider, _, model = shared.scripted(held())
    options = {"provider": provider, "model": model, "cwd": str(shared.workspace), "timeout": 10}
    request = {"sessionId": "early-signal", "create": True, "options": options, "environment": {}}
    with Interrupted(dial_hub(shared.paths)) as client:
        assert foreground(client, "do it", request, SayView(partial=False)) == 130
    assert shared.events("early-signal", "run.ended")[0].reason == "aborted"


def test_runs_go_on_after_the_runtime_folder_is_cleaned_away(world):
    flags = world.scripted(say("done"))
    world.run("hub", "start")
    shutil.rmtree(world.paths.runtime)
    for _ in range(2):  # the first may get a spoke that was there before
        assert world.json(*flags, "do it")["text"] == "done"


def test_secrets_are_not_put_in_a_runtime_folder_that_is_no_longer_private(world):
    flags = world.scripted(say("done"))
    world.run(*flags, "do it")
    (folder := world.paths.runtime).chmod(0o777)
    assert "0700" in world.run(*flags, "do it", status=2).stderr
    assert not list((folder / "secrets").iterdir())


def test_the_time_limit_ends_tools_without_a_hub(world):
    flags = world.scripted(held())
    world.run("hub", "start")
    session = world.zen(*flags, "--timeout", "5", "do it")
    until(lambda: world.words("fx"))
    tools = world.spoke(session).children(recursive=True)
    hub = psutil.Process(world.record()["pid"])
    hub.suspend()
    for process in (*hub.children(), hub):
        process.kill()
    until(lambda: not any(alive(tool.pid) for tool in tools))
    assert world.json("wait", session, status=124)["stopReason"] == "timeout"
