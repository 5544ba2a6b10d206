"""Turns committed events into frames, once for all the clients that are at the same place."""

from collections import OrderedDict

import msgspec

from clined.core import events
from clined.core.events import Record
from clined.core.events import run as ev
from clined.core.events.session import SessionErased
from clined.core.ids import is_session, iso
from clined.core.messages import Json
from clined.core.session import Session
from clined.core.transcript import Transcript
from clined.protocol import frames, records, views
from clined.store.log import Log

_CACHE_BYTES = 2 << 20
_CACHED_FOLDS = 128


class Renderer:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._latest: dict[int, Record] = {}
        self._frames: OrderedDict[tuple[int, str], list[bytes]] = OrderedDict()
        self._frame_bytes = 0
        self._folds: OrderedDict[str, tuple[int, Session]] = OrderedDict()
        self._result: tuple[int, msgspec.Raw] | None = None

    def committed(self, batch: list[Record]) -> None:
        if any(isinstance(record.event, SessionErased) for record in batch):
            self._frames.clear()
            self._frame_bytes, self._result, self._latest = 0, None, {}
        else:
            self._latest = {record.sequence: record for record in batch}

    def frames(self, sequence: int, format: str) -> list[bytes]:
        """The frames of one event. The nth has the event's sequence plus n."""
        if (found := self._frames.get((sequence, format))) is None:
            record = self._latest.get(sequence) or self._log.get(sequence)
            found = self._frames[sequence, format] = self.render(record, format) if record else []
            self._frame_bytes += _weight(found)
            while self._frame_bytes > _CACHE_BYTES and len(self._frames) > 1:
                self._frame_bytes -= _weight(self._frames.popitem(last=False)[1])
        return found

    def render(self, record: Record, format: str, *, sequenced: bool = True) -> list[bytes]:
        found: list[views.View] | list[tuple[str, msgspec.Raw]]
        if format == "log":
            found = [
                (
                    frames.LOG_EVENT_PREFIX + record.event.kind,
                    msgspec.Raw(events.encode(record.event)),
                )
            ]
        else:
            found = views.wire_events(record, self)
        session_id = record.stream if is_session(record.stream) else None
        return [
            frames.event(
                name,
                payload,
                time=record.time,
                session_id=session_id,
                sequence=record.sequence + offset if sequenced else None,
            )
            for offset, (name, payload) in enumerate(found)
        ]

    def session_at(self, stream: str, sequence: int) -> Session:
        """The fold up to `sequence`. It is good until the next call."""
        position, session = self._folds.pop(stream, (0, None))
        if session is None or position > sequence:
            position, session = 0, Session(id=stream)
        for record in self._log.read(stream, position, sequence):
            session.apply(record.event, record.time)
        self._folds[stream] = sequence, session
        if len(self._folds) > _CACHED_FOLDS:
            self._folds.popitem(last=False)
        return session

    def result_at(self, record: Record) -> msgspec.Raw:
        """Cline's result of the run that `record` ends, transcript and all."""
        if self._result is None or self._result[0] != record.sequence:
            self._result = record.sequence, msgspec.Raw(frames.encode(self._derive_result(record)))
        return self._result[1]

    def _derive_result(self, end: Record) -> Json:
        assert isinstance(end.event, ev.RunEnded)
        transcript = Transcript(end.stream)
        calls: list[Json] = []
        for record in self._log.read(end.stream, until=end.sequence):
            event, run = record.event, transcript.session.run
            if isinstance(event, ev.ToolFinished) and run and run.id == end.event.run_id:
                use = run.calls[event.call_id].use if event.call_id in run.calls else None
                calls.append(_tool_call(event, use.input if use else {}, record.time))
            transcript.apply(event, record.time)
        self._folds[end.stream] = end.sequence, transcript.session
        return records.result(end.event, end.time, transcript.messages, calls)


def _weight(found: list[bytes]) -> int:
    return 200 + sum(map(len, found))


def _tool_call(event: ev.ToolFinished, input: Json, time: int) -> Json:
    call = {"id": event.call_id, "name": event.name, "input": input, "output": event.output}
    call |= {
        "startedAt": iso(time - event.duration_ms),
        "endedAt": iso(time),
        "durationMs": event.duration_ms,
    }
    return call | {"error": event.error} if event.error else call
