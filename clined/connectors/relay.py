"""From the log to the outbox. Each event is queued once, whatever restarts."""

import time

from clined.connectors import posts
from clined.connectors.adapter import Report
from clined.connectors.schedules import Schedules
from clined.connectors.state import Binding, State
from clined.core.errors import DamagedLogError
from clined.core.events import Record
from clined.core.events import run as ev
from clined.core.events.schedule import ExecutionEnded
from clined.core.events.session import SessionCreated, SessionErased
from clined.core.ids import IMPORTER
from clined.sdk.client import Client

_CURSOR = "cursor"
_SAVE_SECONDS = 10  # between saves of a cursor that passes only the events of others


def head(client: Client) -> int:
    return int(client.call("hub.status")["eventLog"]["lastSequence"])


class Relay:
    def __init__(
        self, client: Client, state: State, schedules: Schedules, limit: int, report: Report
    ) -> None:
        self._client, self._state, self._schedules = client, state, schedules
        self._limit, self._report = limit, report
        self._cursor = int(state.mark(_CURSOR) or head(client))
        self._save()

    def run(self) -> None:
        self._client.subscribe(None, self._cursor)
        while True:
            try:
                record = self._client.next_record()
            except DamagedLogError as error:
                self._report(str(error))
                continue
            if record and record.sequence > self._cursor and not record.event.transient:
                self._cursor = record.sequence
                self._take(record)
                if time.monotonic() > self._saved + _SAVE_SECONDS:
                    self._save()

    def _save(self) -> None:
        self._state.set_mark(_CURSOR, str(self._cursor))
        self._saved = time.monotonic()

    def _take(self, record: Record) -> None:
        state = self._state
        match record.event:
            case SessionCreated(schedule_id=str(schedule_id), parent_id=None, client_id=creator):
                if creator != IMPORTER and (target := self._schedules.target(schedule_id)):
                    state.bind(record.stream, *target)
            case ExecutionEnded(execution) if not execution.session_id:
                failed = execution.status == "failed"
                if failed and (target := self._schedules.target(execution.schedule_id)):
                    thread, name = target
                    with state.transaction():
                        self._say(thread, f"{name}: could not start\n\n{execution.error_message}")
                        self._save()
            case _ if binding := state.binding(record.stream):
                if binding.until is None or record.sequence <= binding.until:
                    with state.transaction():
                        self._tell(binding, record)
                        self._save()

    def _tell(self, binding: Binding, record: Record) -> None:
        state = self._state
        match event := record.event:
            case ev.ApprovalRequested():
                state.open_request(record.sequence, binding, event)
                asker = event.asker or binding.schedule or "The agent"
                *first, last = posts.asking(event, record.sequence, asker, self._limit)
                for post in first:
                    state.queue(binding.thread, post)
                state.queue(binding.thread, last, request=record.sequence)
            case ev.ApprovalResolved():
                state.close_request(event.approval_id, posts.outcome(event))
            case SessionErased():
                state.forget(binding.session)
            case ev.RunEnded() if binding.schedule is not None:
                self._say(binding.thread, posts.result(binding.schedule, binding.session, event))
                state.forget(binding.session)
            case _ if binding.schedule is None:
                self._say(binding.thread, posts.news(event))

    def _say(self, thread: str, text: str) -> None:
        for post in posts.plain(text, self._limit):
            self._state.queue(thread, post)
