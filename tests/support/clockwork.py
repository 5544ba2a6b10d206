"""A real hub in the test's process, under a wall clock that the test sets."""

import asyncio
import json
import time
from datetime import UTC, datetime

from clined.core.events.schedule import Schedule
from clined.core.ids import new_id, now_ms
from clined.host.paths import Paths
from clined.host.schedules import amended
from clined.hub.features import SERVICES
from clined.hub.hub import Hub
from clined.hub.schedules.book import Book
from clined.hub.schedules.scheduler import Scheduler
from clined.spoke.threaded import ThreadLauncher
from clined.store import schedules as store
from tests.support.world import PATIENCE

DONE = [{"text": "Done."}]
ASKS = [{"tools": [{"name": "run_commands", "input": {"commands": ["true"]}}]}, *DONE]


class Clockwork:
    """The hub's loop runs only during a method, and each leaves it with nothing to do."""

    def __init__(self, root, clock):
        self.clock = clock
        self.paths = Paths(root / "home", environment={"TMPDIR": str(root)})
        self.workspace = root / "workspace"
        self.workspace.mkdir()
        self.script = root / "script.json"
        self.hub = None
        self._runner = asyncio.Runner()
        self.start()

    def close(self):
        self.stop()
        self._runner.close()

    def start(self):
        async def starting():
            self.hub = Hub(self.paths, ThreadLauncher(self.paths), SERVICES, local=False)
            self.book, self.scheduler = self.hub.service(Book), self.hub.service(Scheduler)
            await self.hub.start()

        self.do(starting)

    def stop(self):
        if hub := self.hub:
            self.hub = None
            self._runner.run(hub.stop("pause"))

    def do(self, action):
        async def doing():
            result = action()
            result = await result if asyncio.iscoroutine(result) else result
            await self._rest()
            return result

        return self._runner.run(doing())

    async def _rest(self):
        hub, deadline = self.hub, time.process_time() + PATIENCE
        while True:
            self.scheduler.tick()
            await asyncio.sleep(0.002)
            await hub.recorder.settled()
            working = any(s.run and s.run.needs_spoke(now_ms()) for s in hub.sessions.live.values())
            if not working and (self.scheduler.at_rest or hub.draining):
                return
            assert time.process_time() < deadline

    def at(self, *times):
        for text in times:
            self.clock.move_to(text)
            if self.hub:
                self.do(lambda: None)

    def add(self, turns=DONE, **fields):
        """With `ASKS`, each run waits for an approval."""
        self.script.write_text(json.dumps(turns))
        options = {"provider": "script", "model": str(self.script), "auto_approve": turns != ASKS}
        defaults = {"name": "job", "prompt": "work", "timezone": "UTC", "options": options}
        fields = defaults | {"workspaceRoot": str(self.workspace)} | fields
        return self.change(Schedule(schedule_id=new_id("sched")), **fields)

    def change(self, schedule, **fields):
        old = self.book.schedules.get(schedule.schedule_id, schedule)
        return self.do(lambda: self.book.save(amended(self.paths, old, fields, None, now_ms())))

    def history(self, schedule):
        """Oldest first."""
        events = (
            record.event for record in self.hub.log.read(store.stream_of(schedule.schedule_id))
        )
        found = {e.execution.execution_id: e.execution for e in events if hasattr(e, "execution")}
        return list(found.values())

    def statuses(self, schedule):
        return [execution.status for execution in self.history(schedule)]

    def slots(self, schedule):
        return [
            (datetime.fromtimestamp(e.slot / 1000, UTC).strftime("%m-%d %H:%M"), e.status)
            for e in self.history(schedule)
        ]

    def prompt(self, execution):
        events = (record.event for record in self.hub.log.read(execution.session_id))
        return next(event.text for event in events if event.kind == "prompt.accepted")
