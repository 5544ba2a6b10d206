"""The daily cap on what all runs together may cost.

Each charge is copied to a ledger stream for its day, in the same commit, so the total outlasts a
restart and the deletion of sessions, and hubs that share a log count each other's. At the cap,
every open run is told to make no further model call. No tool is cut off.
"""

from datetime import date, datetime, time, timedelta

from clined.core.errors import ConfigError
from clined.core.events import Event
from clined.core.events import run as ev
from clined.core.events.budget import CostCounted
from clined.core.session import Session
from clined.host.budget import daily_cap
from clined.hub.service import Service


class DailyBudget(Service):
    _cap: float | None = None
    _known = False  # whether `_cap` has been read
    _day: date | None = None
    _spent = 0.0
    _cursor = 0

    def observe(self, session: Session, event: Event) -> None:
        match event:
            case ev.RunStarted():
                self._read_cap(session)
                self._enforce()
            # A charge with a child's id only repeats one in the child's own stream.
            case ev.ModelReplied() | ev.UsageCharged(child_id=None) if event.usage.cost:
                if not self._known:
                    self._read_cap(session)
                if self._cap:
                    self.hub.record(self._catch_up(), CostCounted(event.usage.cost, self.hub.id))
                    self._spent += event.usage.cost
                    self._enforce()

    def _read_cap(self, session: Session) -> None:
        try:
            self._cap, self._known = daily_cap(self.hub.paths), True
        except ConfigError as error:  # a cap that cannot be read must not mean no cap
            self._limit(session, ev.RunLimited(ev.Ending("misconfigured", str(error))))

    def _catch_up(self) -> str:
        """Add what other hubs have spent today, and return the name of today's ledger."""
        if (today := date.today()) != self._day:
            self._day, self._spent, self._cursor = today, 0.0, 0
        ledger = f"spent:{today}"
        for record in self.hub.log.read(ledger, self._cursor):
            self._cursor = record.sequence
            if isinstance(record.event, CostCounted) and record.event.hub_id != self.hub.id:
                self._spent += record.event.cost
        return ledger

    def _enforce(self) -> None:
        if not self._cap:
            return
        self._catch_up()
        if round(self._spent, 10) < self._cap:
            return
        text = (
            f"Stopped at ${self._spent:.4f} spent today, with a daily limit of ${self._cap:g} "
            "([budget] daily_cost in clined.toml)."
        )
        midnight = datetime.combine(date.today() + timedelta(days=1), time())
        limit = ev.RunLimited(ev.Ending("max_cost", text), int(midnight.timestamp() * 1000))
        for session in list(self.hub.sessions.live.values()):
            self._limit(session, limit)

    def _limit(self, session: Session, limit: ev.RunLimited) -> None:
        run = session.run
        if run and not (run.limit and run.limit.until == limit.until):
            self.hub.sessions.record(session.id, limit)
