"""SIGKILL at random, and then an audit. For a long run:

CHAOS_KILLS=1000 CHAOS_SEED=7 pytest -s tests/chaos
"""

import contextlib
import os
import re
from collections import Counter

import pytest

from clined.core.endings import EXIT_STATUS, UNKNOWN_OUTCOME
from clined.core.messages import ToolUse
from clined.store.log import STRIDE, Log
from tests.chaos.storm import Storm
from tests.chaos.team_workloads import audit_teams
from tests.support.world import until

KILLS = int(os.environ.get("CHAOS_KILLS", "20"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))


def of(records, kind):
    return [(record.stream, record.event) for record in records if record.event.kind == kind]


def audit_runs(records):
    """Each prompt has one fate, and each run one end."""
    accepted = Counter(event.run_id for _, event in of(records, "prompt.accepted"))
    fates = ("run.ended", "prompt.joined", "prompt.withdrawn")
    ended = Counter(event.run_id for fate in fates for _, event in of(records, fate))
    assert accepted == ended
    assert set(ended.values()) == {1}
    jobs = Counter(e.text for _, e in of(records, "prompt.accepted") if e.text.startswith("do job"))
    assert set(jobs.values()) == {1}
    ends = [event for _, event in of(records, "run.ended")]
    excused = re.compile("died|parent's run ended")
    assert not [end for end in ends if end.reason != "completed" and not excused.search(end.text)]
    return Counter(end.reason for end in ends)


def audit_calls(records, effects):
    """Each call has one result, and its effect is there once, if and only if that says so."""
    uses = {
        (stream, block.id): block
        for stream, reply in of(records, "model.replied")
        for block in reply.blocks
        if isinstance(block, ToolUse)
    }
    finished = [((stream, event.call_id), event) for stream, event in of(records, "tool.finished")]
    assert Counter(key for key, _ in finished) == Counter(uses.keys())
    started = Counter((stream, event.call_id) for stream, event in of(records, "tool.started"))
    assert set(started.values()) == {1}
    unaccounted = Counter(effects)
    for key, result in finished:
        if uses[key].name == "run_commands":
            [effect] = re.findall(r"effect-\d+", str(uses[key].input))
            allowed = {0} if key not in started else {1}
            if result.error == UNKNOWN_OUTCOME:
                allowed.add(0)
            assert unaccounted.pop(effect, 0) in allowed, (key, effect, result)
    assert not unaccounted
    return sum(result.error == UNKNOWN_OUTCOME for _, result in finished)


def audit_clients(jobs, records):
    """What a client printed is in the log, once; one that was spared saw its run's end."""
    streams = {record.sequence: record.stream for record in records}
    ends = dict(of(records, "run.ended"))
    for job in jobs:
        lines, errors = job.lines(), job.output.with_suffix(".err").read_text()
        assert "Traceback" not in errors, errors
        sequences = [line["sequence"] for line in lines if line.get("sequence")]
        assert sequences == sorted(sequences)
        assert len({str(line) for line in lines}) == len(lines)
        for line in lines:
            assert line["sessionId"] in ends
            if sequence := line.get("sequence"):
                assert line["sessionId"] in map(streams.get, range(sequence, sequence - STRIDE, -1))
        if not job.killed:
            assert lines, errors
            zen = lines[-1]["type"] == "zen_dispatched"
            assert zen or lines[-1]["type"] == "run_result", errors
            status = 0 if zen else EXIT_STATUS[ends[lines[-1]["sessionId"]].reason]
            assert job.process.returncode == status, errors


@pytest.mark.timeout(120 + 5 * KILLS)
def test_nothing_is_lost_or_repeated_whatever_is_killed(world):
    storm = Storm(world, SEED)
    with storm.witness.client, contextlib.closing(Log(world.paths.log)) as log:
        storm.rage(KILLS)
        storm.settle()
        head = log.head()
        until(lambda: storm.witness.records[-1].sequence >= head, "the witness to catch up")
        world.run("hub", "stop")
        records = list(log.read(None, transient=True))

    seen = [(record.sequence, record.event) for record in storm.witness.records]
    assert seen == [(record.sequence, record.event) for record in records[: len(seen)]]
    reasons = audit_runs(records)
    unknown = audit_calls(records, world.words("fx"))
    audit_teams(records)
    audit_clients(storm.jobs, records)
    until(lambda: not world.home.processes(), f"the end of {world.home.processes()}")
    assert world.json("verify", status=None) == {"ok": True, "problems": []}
    assert not re.findall(r"(?s)Traceback.{,2000}", world.paths.hub_log.read_text())
    assert reasons["completed"]
    print(
        f"\nseed {SEED}: killed {dict(storm.kills)}; runs {dict(reasons)}; {len(records)} events; "
        f"{len(world.words('fx'))} effects; {unknown} calls of unknown outcome"
    )
