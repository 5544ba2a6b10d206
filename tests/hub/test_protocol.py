import json
import urllib.error
import urllib.request

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.model import KEY, Failure, Reply, held, say, shell
from tests.support.world import alive, until


def http(record, method, path, token=None):
    url = f"http://127.0.0.1:{record['port']}{path}"
    request = urllib.request.Request(
        url, method=method, headers={"Authorization": f"Bearer {token}"}
    )
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, None


def test_the_http_endpoints(world):
    wire, record = world.wire(), world.record()
    token = record["authToken"]
    for path in ("/health", "/version"):
        status, body = http(record, "GET", path)
        assert (status, body["protocolVersion"], body["url"]) == (200, "v1", record["url"])
        assert token not in json.dumps(body)
    for method, path in (("GET", "/status"), ("POST", "/drain"), ("POST", "/shutdown")):
        assert http(record, method, path, "wrong")[0] == 401
    assert http(record, "GET", "/nothing", token)[0] == 404
    assert http(record, "GET", "/status", token) == (200, record)
    assert http(record, "POST", "/drain?reason=test", token)[1]["draining"]
    assert wire.error("session.create", **world.creation()) == "hub_draining"
    assert not http(record, "POST", "/drain?off=1", token)[1]["draining"]
    assert http(record, "POST", "/shutdown", token)[0] == 202
    until(lambda: not alive(record["pid"]))
    assert not world.paths.stock_record.exists()


@pytest.mark.parametrize(
    ("origin", "token"),
    [
        (None, None),
        (None, ""),
        (None, "wrong"),
        ("http://localhost", None),
        ("https://example.invalid", "right"),
    ],
)
def test_a_connection_needs_the_token_and_no_foreign_page(shared, origin, token):
    record = shared.record()
    token = record["authToken"] if token == "right" else token
    offer = None if token is None else [f"cline-hub-auth.{token}"]
    with pytest.raises(InvalidStatus) as refusal:
        connect(record["url"], origin=origin, subprotocols=offer, proxy=None)
    assert refusal.value.response.status_code in (401, 403)


def test_bad_frames_cost_nothing(shared):
    wire = shared.wire()
    for frame in ("{nope", "", "null", "[]", b"\xff\x00", '{"kind":"command"}', "[" * 100_000):
        wire.socket.send(frame)
    wire.socket.send('{"kind":"command","envelope":{"requestId":"r","command":7}}')
    assert wire.reply("r")["error"]["code"] == "invalid_request"
    assert wire.error("no.such_command") == "unsupported_command"
    assert wire.error("session.list", limit="many") == "invalid_request"
    assert wire.error("session.get", "absent") == "session_not_found"
    assert wire.error("run.start", "absent", prompt="hello") == "session_not_found"
    assert (
        wire.error("session.create", **shared.creation(sessionId="../escape"))
        == "invalid_session_id"
    )
    assert (
        wire.error("run.start", wire.create(shared.creation()), prompt=" ")
        == "invalid_session_input"
    )
    assert wire.error("client.register", clientId=wire.id) == "client_already_registered"


def test_a_runs_events_come_in_order_and_before_its_reply(shared):
    first = Reply("Looking.", [("run_commands", {"commands": ["echo hi"]})], thinking="Hmm.")
    shared.model.script = [first, say("Done.")]
    wire = shared.wire()
    session = wire.create(shared.creation())
    reply = wire.call("run.start", session, input="do it")

    noise = ("assistant.delta", "reasoning.delta", "tool.updated")
    assert [event["event"] for event in wire.events if event["event"] not in noise] == [
        *("run.enqueued", "run.started", "session.updated"),
        *("iteration.started", "usage.updated", "reasoning.finished", "assistant.finished"),
        *("tool.started", "tool.finished", "iteration.finished"),
        *("iteration.started", "usage.updated", "assistant.finished", "iteration.finished"),
        *("agent.done", "session.updated", "run.completed"),
    ]
    assert reply["result"] == wire.events[-1]["payload"]["result"]
    assert [message["role"] for message in reply["result"]["messages"]] == ["user", "assistant"] * 2
    assert reply["result"]["toolCalls"][0]["output"] == [
        {"query": "echo hi", "result": "hi\n", "success": True}
    ]
    assert reply["snapshot"]["status"] == "idle"
    assert KEY not in json.dumps(wire.frames)


def test_a_model_error_is_a_failed_run_and_an_ok_reply(shared):
    shared.model.script = [Failure(400, "no such model")]
    wire = shared.wire()
    result = wire.call("run.start", wire.create(shared.creation()), prompt="do it")["result"]
    assert (result["finishReason"], wire.events[-1]["event"]) == ("error", "run.failed")
    assert "no such model" in result["text"]


def test_create_and_run_may_be_sent_back_to_back_and_survive_a_restart(world):
    world.model.script = [say("one"), say("two")]
    wire = world.wire()
    wire.post("session.create", **world.creation(sessionId="chosen"))
    assert wire.call("run.start", "chosen", prompt="first")["result"]["text"] == "one"
    world.run("hub", "restart")
    result = world.wire().call("run.start", "chosen", prompt="second")["result"]
    assert (result["text"], len(result["messages"])) == ("two", 4)


def test_a_foreign_history_is_mended_before_the_model_sees_it(shared):
    shared.model.script = lambda body: say("ok")
    use = {"type": "tool_use", "id": "call.1", "name": "run_commands", "input": {}}
    stray = {"type": "tool_result", "tool_use_id": "nobody", "content": "x"}
    history = [
        {"role": "user", "content": "earlier"},
        {"role": "assistant", "content": [{"type": "text", "text": " "}, use]},
        {"role": "user", "content": [stray]},
    ]
    wire = shared.wire()
    session = wire.create(shared.creation(), initialMessages=history)
    assert wire.call("run.start", session, prompt="go on")["result"]["text"] == "ok"
    assert shared.model.results() == ["No result was recorded."]


def test_pending_prompts_can_be_listed_changed_and_removed(shared):
    shared.model.script = [held(), say("one"), say("two")]
    wire = shared.wire()
    session = wire.create(shared.creation())
    wire.post("run.start", session, prompt="first")
    wire.expect("tool.started")
    for prompt in ("steer me", "drop me", "edit me"):
        assert "result" not in wire.call("run.start", session, prompt=prompt)
    _, dropped, edited = (p["id"] for p in wire.call("session.pending_prompts", session)["prompts"])
    assert wire.call("session.remove_pending_prompt", session, promptId=dropped)["removed"]
    assert not wire.call("session.remove_pending_prompt", session, promptId=dropped)["removed"]
    assert wire.call("session.update_pending_prompt", session, promptId=edited, prompt="edited")[
        "updated"
    ]
    assert wire.call("session.steer_first_pending_prompt", session)["prompt"]["delivery"] == "steer"
    (shared.workspace / "go").touch()

    end = wire.until(
        lambda f: f.get("event") == "run.completed" and f["payload"]["runId"] == edited
    )
    blocks = (
        b for m in end["payload"]["result"]["messages"] for b in m["content"] if b["type"] == "text"
    )
    assert [block["text"] for block in blocks] == ["first", "steer me", "one", "edited", "two"]


def test_the_run_queue_is_ordered_bounded_and_idempotent(shared):
    shared.model.script = [held()]
    wire = shared.wire()
    session = wire.create(shared.creation())
    for number in [*range(33), 5]:
        wire.call("run.enqueue", session, prompt=f"task {number}", runId=f"r{number}")
    assert wire.error("run.enqueue", session, prompt="one too many") == "run_admission_rejected"
    runs = wire.call("run.list", session)["runs"]
    assert [run["runId"] for run in runs] == [f"r{number}" for number in reversed(range(33))]
    assert [run["state"] for run in runs] == ["queued"] * 32 + ["running"]
    wire.call("run.abort", session, clearQueue=True)
    assert {run["state"] for run in wire.call("run.list", session)["runs"]} == {"aborted"}


def test_a_run_start_that_is_sent_again_joins_its_run(shared):
    shared.model.script = [held(), say("once")]
    first = shared.wire()
    session = first.create(shared.creation())
    first.post("run.start", session, prompt="do it")
    first.expect("tool.started")
    first.close()
    again = shared.wire(client_id=first.id)
    until(
        lambda: [c["clientId"] for c in again.call("client.list")["clients"]].count(first.id) == 1
    )
    request = again.post("run.start", session, prompt="do it")
    again.call("client.list")
    (shared.workspace / "go").touch()
    assert again.reply(request)["payload"]["result"]["text"] == "once"
    assert len(shared.events(session, "prompt.accepted")) == 1


def test_a_session_is_updated_attached_to_and_deleted(shared):
    shared.model.script = [shell("sleep 60 & echo $! > pid"), say("ok")]
    owner, guest = shared.wire(), shared.wire()
    session = owner.create(shared.creation())
    owner.call("run.start", session, prompt="do it")
    assert (
        owner.call("session.update", session, title="renamed")["session"]["metadata"]["title"]
        == "renamed"
    )
    participants = guest.call("session.attach", session)["session"]["participants"]
    assert [who["role"] for who in participants] == ["creator", "participant"]
    assert session in [row["sessionId"] for row in guest.call("session.list")["sessions"]]
    [pid] = shared.words("pid")
    assert alive(pid)

    assert owner.call("session.delete", session) == {"deleted": True}
    assert not alive(pid)
    assert [event.kind for event in shared.events(session)] == ["session.erased"]
    assert owner.call("session.delete", session) == {"deleted": False}
    assert owner.error("session.get", session) == "session_not_found"
