import pytest

from tests.support.model import say, shell
from tests.support.repository import repository, write


def worked(world, *commands):
    """A session with one run for each command, whose prompt is that command."""
    wire = world.wire()
    creation = world.creation(checkpoint={"enabled": True})
    session = wire.create(creation)
    for command in commands:
        world.model.first = [shell(command), say("ok")]
        wire.call("run.start", session, input=command)
    return wire, session, creation


def checkpoints(wire, session):
    snapshot = wire.call("session.get", session)["snapshot"]
    assert snapshot["checkpoint"]["history"] == snapshot["metadata"]["checkpoint"]["history"]
    return [entry["runCount"] for entry in snapshot["checkpoint"]["history"]]


def test_an_undo_that_is_sent_again_acts_once(shared):
    repository(shared.workspace, {"a": "0\n"})
    wire, session, _ = worked(shared, "echo 1 >> a", "echo 2 >> a")
    first, again = (wire.call("session.undo", session, undoId="once") for _ in range(2))
    assert first == again and shared.words("a") == ["0", "1"]


def test_a_restored_session_can_go_further_back_without_its_origin(shared):
    repository(shared.workspace, {"a": "0\n"})
    wire, session, creation = worked(shared, "echo 1 >> a # @./a", "echo 2 >> a", "echo 3 >> a")
    assert checkpoints(wire, session) == [1, 2, 3]  # the attachment's note is not one
    write(shared.workspace, {"mine": "kept"})
    extent = {"omitCheckpointMessageFromSession": True}
    reply = wire.call("session.restore", session, checkpointRunCount=2, restore=extent, **creation)
    new = reply["snapshot"]["sessionId"]
    assert (shared.words("a"), shared.words("mine")) == (["0", "1"], ["kept"])
    assert reply["messages"][-1]["content"][0]["text"] == "echo 2 >> a"
    assert wire.call("session.messages", new)["messages"] == reply["messages"][:-1]
    assert checkpoints(wire, new) == [1]
    wire.call("session.delete", session)
    reply = wire.call("session.restore", new, checkpointRunCount=1, restore={"messages": False})
    assert list(reply) == ["checkpoint"] and shared.words("a") == ["0"]


def test_a_clash_in_an_earlier_run_restores_nothing(shared):
    repository(shared.workspace, {"a": "0\n"})
    wire, session, creation = worked(shared, "echo 1 > a", "echo 2 > b")
    write(shared.workspace, {"a": "mine\n"})
    creation["sessionConfig"]["sessionId"] = planned = f"{session}-2"
    assert wire.error("session.restore", session, checkpointRunCount=1, **creation) == "git_failed"
    assert (shared.words("a"), shared.words("b")) == (["mine"], ["2"])
    assert wire.error("session.get", planned) == "session_not_found"


@pytest.mark.parametrize("count", [0, 1, 2])
def test_outside_git_only_the_chat_of_a_real_checkpoint_is_restored(shared, count):
    wire, session, creation = worked(shared, "touch a")
    fields = {"checkpointRunCount": count, **creation}
    assert wire.error("session.restore", session, **fields) == "invalid_restore"
    reply = wire.reply(
        wire.post("session.restore", session, restore={"workspace": False}, **fields)
    )
    assert reply["ok"] is (count == 1)
