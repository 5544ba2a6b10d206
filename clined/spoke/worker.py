"""A spoke's work: run its session's agent whenever the fold says there is something to do."""

import contextlib
import traceback
from collections.abc import Callable

from clined.agent.assembly import assemble
from clined.agent.extension import Context
from clined.agent.journal import Cancelled
from clined.agent.loop import AgentLoop
from clined.core.endings import closing
from clined.core.errors import ClinedError, ConfigError
from clined.core.events.run import Ending, Reason
from clined.core.ids import now_ms
from clined.core.run import Run
from clined.host.logs import log
from clined.host.paths import Paths
from clined.spoke.uplink import Uplink


class Worker:
    def __init__(
        self, uplink: Uplink, paths: Paths, adopt: Callable[[Context], None] = lambda context: None
    ) -> None:
        """`adopt` gives a process of its own the run's environment."""
        self._uplink = uplink
        self._paths = paths
        self._adopt = adopt
        self._agent: AgentLoop | None = None

    def work(self) -> None:
        """Return when the spoke is dismissed."""
        with contextlib.suppress(Cancelled):
            while True:
                self._advance(self._next())
        self._close_agent()

    def _next(self) -> Run:
        uplink = self._uplink
        with uplink.changed:
            while not uplink.cancelled:
                run, now = uplink.session.run, now_ms()
                if run and uplink.informed and run.id in uplink.secrets and not run.waiting(now):
                    return run
                until = run.wait.until if run and run.wait and run.waiting(now) else None
                uplink.changed.wait((until - now) / 1000 if until else None)
        raise Cancelled

    def _advance(self, run: Run) -> None:
        secrets = self._uplink.secrets[run.id]
        old = self._agent.context if self._agent else None
        reusable = old and (old.spec, old.secrets) == (run.spec, secrets)
        context = old if old and reusable else Context(self._uplink, self._paths, run.spec, secrets)
        try:
            if self._agent is None or not reusable:
                self._close_agent()
                self._adopt(context)
                self._agent = assemble(context)
            self._agent.advance()
        except Exception as error:
            if not isinstance(error, ClinedError):
                trace = context.masker.mask(traceback.format_exc())
                log.error("the agent raised", session_id=context.session_id, exception=trace)
            text = str(error) if isinstance(error, ClinedError) else f"Internal error: {error!r}"
            reason: Reason = "misconfigured" if isinstance(error, ConfigError) else "error"
            with self._uplink.changed:
                if self._uplink.session.run is run:
                    self._uplink.record(
                        *closing(run, Ending(reason, context.masker.mask(text)), now_ms())
                    )

    def _close_agent(self) -> None:
        agent, self._agent = self._agent, None
        if agent:
            with contextlib.suppress(Cancelled):
                agent.close()
