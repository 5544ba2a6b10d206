"""A new session that begins with a copy of another's history, and owes it nothing afterwards."""

from clined.core.events import Event
from clined.core.events.run import ContextCompacted
from clined.core.events.session import MessageAdded, SessionCreated
from clined.core.transcript import Transcript, paired


def forked(transcript: Transcript, sequence: int, client_id: str, title: str | None) -> list[Event]:
    """The events of a fork of `transcript`, which was folded up to `sequence`."""
    origin, messages = transcript.session, transcript.so_far()
    metadata = {
        "title": title or f"{origin.title} (fork)".strip(),
        "forkedFrom": {"sessionId": origin.id, "sequence": sequence},
    }
    events: list[Event] = [SessionCreated(origin.spec, client_id, origin.interactive, metadata)]
    events += map(MessageAdded, paired(messages))
    if compaction := transcript.compaction:
        kept, seen = (len(paired(messages[:end])) for end in (compaction.kept, compaction.seen))
        events.append(ContextCompacted(compaction.summary, kept, seen, compaction.clip))
    return events
