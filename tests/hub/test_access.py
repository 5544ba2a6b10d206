"""Generated from the tables of commands and routes, so that it covers every one that is added."""

import http.client
import json
import os
import time
from types import SimpleNamespace

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from clined.host.paths import Paths
from clined.hub import daemon, features, web
from clined.hub.access import Access, Identity
from clined.hub.commands import COMMANDS
from clined.store.log import Log
from tests.support.lending import create
from tests.support.model import shell

assert features.SERVICES and daemon.ROUTE_MODULES  # importing them fills the tables

# The dashboard's files are public, and its other routes take secrets of their own.
PAGES = {key for key in web.ROUTES if key[1] == "/" or key[1].startswith("/dashboard")}
ROUTES = {key: entry for key, entry in web.ROUTES.items() if key not in PAGES}
OPEN_ROUTES = {("GET", "/health"), ("GET", "/version")}
CHANGING = sorted(name for name, entry in COMMANDS.items() if entry.need != "read")


def token(world, scope="full"):
    name = f"t{os.urandom(4).hex()}"
    return name, world.wire().call("token.create", name=name, scope=scope)["token"]


def fetch(world, method, path, bearer):
    record = world.record()
    connection = http.client.HTTPConnection(record["host"], record["port"])
    try:
        connection.request(method, path, headers={"Authorization": f"Bearer {bearer}"})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def waiting_session(world):
    """A session whose run waits for an approval, and so writes nothing by itself."""
    wire = world.wire()
    policies = {"*": {"autoApprove": False}}
    session = create(world, wire, shell("touch made"), toolPolicies=policies)
    wire.call("run.enqueue", session, prompt="go")
    return session, wire.expect("approval.requested")["payload"]["approvalId"]


@pytest.mark.parametrize("kind", ["wrong", "empty", "revoked", "hash"])
def test_a_bad_token_gets_no_connection_and_no_route(shared, kind):
    name, secret = token(shared)
    stored = json.loads(shared.paths.token.with_suffix(".tokens").read_text())
    if kind == "revoked":
        shared.wire().call("token.revoke", name=name)
    bad = {"wrong": "0" * 64, "empty": ".", "revoked": secret, "hash": list(stored)[-1]}[kind]
    with pytest.raises(InvalidStatus, match="401"):
        shared.wire(token=bad)
    assert {key for key, (_, need) in ROUTES.items() if need is None} == OPEN_ROUTES
    for method, path in ROUTES.keys() | {key for key in PAGES if key[0] != "GET"}:
        status, body = fetch(shared, method, path, bad)
        assert status == (200 if (method, path) in OPEN_ROUTES else 401)
        assert shared.record()["authToken"] not in body


def test_an_observe_token_gets_only_the_routes_that_read(shared):
    _, secret = token(shared, "observe")
    for (method, path), (_, need) in ROUTES.items():
        status, body = fetch(shared, method, path, secret)
        assert status == (200 if need in (None, "read") else 403)
        assert method == "GET" or status == 403
        assert shared.record()["authToken"] not in body


@pytest.mark.parametrize("how", ["token", "registration"])
def test_an_observer_changes_nothing_by_any_command(world, how):
    session, approval = waiting_session(world)
    options = {"token": token(world, "observe")[1]} if how == "token" else {"role": "observer"}
    observer = world.wire(capabilities=["shell"], **options)
    log = Log(world.paths.log)
    head, secrets = (
        log.head(),
        [world.record()["authToken"], world.creation()["sessionConfig"]["apiKey"]],
    )
    fields = {"approvalId": approval, "approved": True, "prompt": "x", "name": "x", "text": session}
    assert observer.call("session.attach", session)["role"] == "observer"
    for name in sorted(COMMANDS, key=lambda name: name == "client.unregister"):
        reply = observer.reply(observer.post(name, session, query="go", **fields))
        assert (reply.get("error", {}).get("code") == "forbidden") is (name in CHANGING), name
        assert not any(secret in json.dumps(reply) for secret in secrets), name
    assert log.head() == head
    log.close()


def test_a_client_that_attaches_as_an_observer_cannot_change_that_session(shared):
    session, approval = waiting_session(shared)
    wire = shared.wire()
    attached = wire.call("session.attach", session, role="observer")["session"]
    assert [entry["role"] for entry in attached["participants"]] == ["creator", "observer"]
    assert wire.call("session.attach", session)["role"] == "observer"
    for name in (name for name in CHANGING if COMMANDS[name].need == "write"):
        assert wire.error(name, session) == "forbidden", name
    assert wire.error("approval.respond", approvalId=approval, approved=True) == "forbidden"
    assert wire.error("session.create", **shared.creation(sessionId=session)) == "forbidden"
    shared.run("abort", session)


def test_attach_observe_watches_an_approval_and_leaves_it_to_others(shared):
    session, approval = waiting_session(shared)
    watcher = shared.spawn("--json", "attach", session, "--observe")
    while approval not in (line := watcher.stdout.readline()):
        assert line
    shared.run("approve", approval)
    assert json.loads(watcher.communicate()[0].splitlines()[-1])["type"] == "run_result"
    assert watcher.returncode == 0


def test_a_full_token_cannot_manage_tokens(shared):
    wire = shared.wire(token=token(shared)[1])
    for name in ("token.create", "token.list", "token.revoke"):
        assert wire.error(name, name="x") == "forbidden"


def test_the_log_says_who_did_what(shared):
    name, secret = token(shared)
    session, approval = waiting_session(shared)
    wire = shared.wire(token=secret)
    wire.call("approval.respond", session, approvalId=approval, approved=False)
    wire.call("session.get", session)
    assert shared.events(session, "approval.resolved")[0].client_id == f"{wire.id}@{name}"
    wire.call("session.delete", session)
    rows = [
        row.split()[2:]
        for row in shared.run("hub", "token", "log").stdout.split("\n")
        if name in row
    ]
    assert rows == [["created"], ["approval.respond", session], ["session.delete", session]]


def test_tokens_are_stored_hashed_and_a_revocation_closes_connections_and_lasts(world):
    world.scripted()
    kept, gone = (world.run("hub", "token", "create", name).stdout.strip() for name in ("a", "b"))
    assert "revoke it" in world.run("hub", "token", "create", "a", status=2).stderr
    wire = world.wire(token=gone)
    assert [t["connections"] for t in world.json("hub", "token", "list")] == [0, 1]
    assert world.json("hub", "token", "revoke", "b")["closed"] == 1
    with pytest.raises(ConnectionClosed):
        wire.expect("nothing")
    world.run("hub", "restart")
    assert [fetch(world, "GET", "/status", secret)[0] for secret in (kept, gone)] == [200, 401]
    for path in filter(os.path.isfile, world.home.root.rglob("*")):
        assert kept.encode() not in path.read_bytes(), path


def test_a_grant_expires(tmp_path, monkeypatch):
    access = Access(SimpleNamespace(paths=Paths(tmp_path, environment={}), local=False))
    guest = Identity("guest").observing()
    secret = access.grant(guest, seconds=60)
    assert access.identify(secret) == guest
    later = time.time_ns() + 61 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    assert access.identify(secret) is None
