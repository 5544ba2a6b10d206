import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.model import say, shell
from tests.support.world import until

pytest.importorskip("apprise")

TOKEN = "s3cret-token"


class Inbox(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.refused, self.received = 200, 0, []

    def target(self, name, *lines):
        url = f"json://127.0.0.1:{self.server_port}/{TOKEN}/{name}"
        return "\n".join([f"[notify.{name}]", f'url = "{url}"', *lines, ""])

    def titles(self, name):
        return [message["title"] for target, message in self.received if target == name]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (status := self.server.status) == 200:
            self.server.received.append((self.path.rpartition("/")[2], message))
        else:
            self.server.refused += 1
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def inbox():
    with Inbox() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_each_target_hears_what_it_asked_for_while_another_hangs(world, inbox):
    script = world.scripted(shell("true"), say("Ready, @everyone."))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        world.write_settings(
            "clined.toml",
            f'[notify.mute]\nurl = "json://127.0.0.1:{mute.getsockname()[1]}/?rto=600"\n'
            + inbox.target("all")
            + inbox.target("team", 'runs = "named"', 'on = ["failed", "budget"]'),
        )
        session = world.zen(*script, "--auto-approve", "false", "Tidy up")
        [(_, waiting)] = until(lambda: inbox.received)
        approval = world.events(session, "approval.requested")[0].approval_id
        assert f"clined approve {approval}" in waiting["message"]
        world.run("approve", approval)
        world.run(*script, "--max-turns", 1, "--backend", "local", "Local run", status=3)

        (gone := world.workspace / "gone").mkdir()
        flags = ("--prompt=x", "--cron=@yearly", "--pause-after=1", "--notify=team", "--workspace")
        world.run("schedule", "create", "Nightly", *flags, gone, *script)
        gone.rmdir()
        world.run("schedule", "trigger", "Nightly", status=1)
        until(lambda: len(inbox.received) == 7)
        world.run("hub", "stop")
    assert inbox.titles("team") == ["Could not start: Nightly", "Paused: Nightly"]
    assert set(inbox.titles("all")) == {
        *("Waiting for you: Tidy up", "Completed: Tidy up", "Stopped at a limit: Local run"),
        *inbox.titles("team"),
    }
    assert any("Ready, @\u200beveryone." in message["message"] for _, message in inbox.received)


def test_a_crash_loses_no_notification_and_a_restart_repeats_none(world, inbox):
    script = world.scripted(say("Done."))
    world.run(*script, "Before the target")
    world.write_settings("clined.toml", inbox.target("phone"))
    until(lambda: world.events("notify:phone"))
    inbox.status = 503
    world.run(*script, "First")
    until(lambda: inbox.refused)
    world.home.kill_everything()
    inbox.status = 200
    world.run("hub", "start")
    until(lambda: len(world.events("notify:phone")) == 2)
    world.run("hub", "restart")
    world.run(*world.scripted(), "Second", status=1)
    until(lambda: len(inbox.received) == 2)
    assert inbox.titles("phone") == ["Completed: First", "Failed: Second"]
    for path in world.paths.home.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file() and path != world.paths.config:
                assert TOKEN.encode() not in path.read_bytes(), path


def test_notify_test_reports_each_target(world, inbox):
    world.write_settings("clined.toml", inbox.target("good") + f'[notify.bad]\nurl = "{TOKEN}"')
    done = world.run("notify-test", status=1)
    assert done.stdout == "good: sent\nbad: its `url` is not one that apprise can use\n"
    assert inbox.titles("good") == ["A test from clined"]
