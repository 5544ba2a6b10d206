import json

from tests.support.files import servers, write
from tests.support.lending import asked, create, respond, results
from tests.support.model import KEY, call, say, shell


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


def test_a_skill_and_a_server_are_switched_in_their_own_files(shared):
    wire, place = shared.wire(), {"workspaceRoot": str(shared.workspace)}
    text = "---\nname: tidy  # kept\nDisabled: no\n---\nTidy up.\n"
    skill = write(shared.workspace / ".cline/skills/tidy/SKILL.md", text)
    file = write(shared.workspace / ".cline/mcp.json", servers(a={"command": "a", "more": 1}))
    for kind, name in (("skills", "tidy"), ("mcp", "a")):
        for enabled in (False, True, False):
            reply = wire.call("settings.toggle", type=kind, name=name, **place)
            assert [item["enabled"] for item in reply["snapshot"][kind]] == [enabled]
    assert skill.read_text() == text.replace("Disabled: no", "disabled: true")
    assert json.loads(file.read_text())["mcpServers"] == {
        "a": {"command": "a", "more": 1, "disabled": True}
    }
    other = str(write(shared.workspace / "README.md", "Hello"))
    for wrong in ({"type": "skills", "path": other}, {"type": "tools", "name": "editor"}):
        assert wire.error("settings.toggle", **wrong, **place) == "invalid_request"


def test_a_run_proceeds_while_its_command_goes_on(shared):
    wire = shared.wire()
    slow = shell("until [ -e go ]; do sleep 0.02; done; echo finished-$?")
    session = create(shared, wire, slow, shell("touch go"), say("waiting"))
    assert wire.call("run.proceed_while_running", session) == {"detachedCount": 0}
    wire.call("run.enqueue", session, prompt="go")
    wire.expect("tool.started")
    assert wire.call("run.proceed_while_running", session, toolCallId="x") == {"detachedCount": 0}
    assert wire.call("run.proceed_while_running", session) == {"detachedCount": 1}
    assert "in the background" in results(shared, session)[0]
    [news] = shared.events(session, "note.added")
    assert "finished-0" in news.text


def test_a_client_decides_whether_a_run_goes_on_after_too_many_mistakes(shared):
    wire = shared.wire()
    lent = [{"kind": "mistakeLimit", "capabilityName": "mistake_limit.decide"}]
    session = create(shared, wire, *(call(f"wrong{n}") for n in range(6)), lent=lent)
    wire.call("run.enqueue", session, prompt="go")
    for turn, action in ((3, "continue"), (6, "stop")):
        facts = (request := asked(wire))["payload"]["context"]
        assert (facts["iteration"], facts["consecutiveMistakes"]) == (turn, 3)
        respond(wire, request, result={"action": action, "guidance": "Read the list."})
    assert len(results(shared, session)) == 6
    assert shared.events(session, "run.ended")[0].reason == "mistake_limit"
    assert [note.text for note in shared.events(session, "note.added")] == ["Read the list."]
