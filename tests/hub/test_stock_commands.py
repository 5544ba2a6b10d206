import json

from tests.support.lending import create
from tests.support.model import KEY, say, shell


def test_a_clients_compaction_is_what_the_model_sees_next(shared):
    shared.model.script = lambda body: say("answer")
    shared.model.first = [say("forgotten"), shell("echo kept")]
    wire = shared.wire()
    session = wire.create(shared.creation())
    for prompt in ("first", "second"):
        wire.call("run.start", session, input=prompt)
    history = json.loads(wire.call("session.messages", session, chunkHistory=True)["historyChunk"])
    assert history == wire.call("session.messages", session)["messages"]
    # The client's cut parts a call from its result.
    state = {
        "source_message_count": 6,
        "messages": [{"role": "user", "content": "GIST"}, *history[4:]],
    }
    stale = state | {"source_message_count": 7}
    assert wire.error("session.compaction.update", session, state=stale) == "invalid_request"
    assert wire.call("session.compaction.update", session, state=state)["updated"]
    wire.call("run.start", session, input="third")
    sent = json.dumps(shared.model.requests[-1]["messages"])
    assert "GIST" in sent and "echo kept" in sent and "forgotten" not in sent


def test_resume_keeps_the_history_and_the_directory(shared):
    wire = shared.wire()
    session = create(shared, wire)
    wire.call("run.start", session, input="go")
    assert wire.error("session.resume") == "invalid_resume"
    assert wire.error("session.resume", sessionConfig={"sessionId": "none"}) == "session_not_found"
    config = shared.creation(sessionId=session)["sessionConfig"]
    assert wire.call("session.resume", sessionConfig=config)["session"]["cwd"] == str(
        shared.workspace
    )
    assert len(wire.call("session.messages", session)["messages"]) == 2


def test_a_sessions_key_follows_a_change_of_model_and_not_of_address(shared):
    wire = shared.wire()
    session = wire.create(shared.creation())
    wire.call("session.update_connection", session, updates={"modelId": "claude-haiku-4-5"})
    wire.call("run.start", session, input="go")
    assert (shared.model.requests[-1]["model"], shared.model.keys) == ("claude-haiku-4-5", [KEY])
    wire.call(
        "session.update_connection", session, updates={"baseUrl": f"{shared.model.url}/other"}
    )
    assert wire.error("run.start", session, input="go") == "missing_api_key"


def test_settings_lists_what_a_workspace_has(shared):
    (shared.workspace / ".clinerules").mkdir()
    (shared.workspace / ".clinerules" / "style.md").write_text("Be brief.")
    found = shared.wire().call("settings.list", workspaceRoot=str(shared.workspace))["snapshot"]
    assert [(rule["name"], rule["source"]) for rule in found["rules"]] == [("style", "workspace")]


def test_subscribers_hear_of_clients_and_notifications(shared):
    watcher = shared.wire()
    watcher.subscribe()
    wire = shared.wire()
    session = create(shared, wire, metadata={"interactive": False})
    wire.call("run.start", session, input="go")
    assert watcher.expect("ui.notify")["payload"]["body"] == "done"
    wire.call("ui.show_window", focus=True)
    wire.call("session.detach", session)
    wire.close()
    for name in ("hub.client.registered", "session.detached", "hub.client.disconnected"):
        watcher.until(
            lambda f, name=name: (
                (f.get("event"), f.get("payload", {}).get("clientId")) == (name, wire.id)
            )
        )
    assert watcher.expect("ui.show_window")["payload"] == {"focus": True}
