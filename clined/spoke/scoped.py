"""The launcher under systemd: each spoke has a cgroup, with limits, that nothing can leave."""

import asyncio

from clined.core.errors import ServiceError
from clined.core.events.run import ProcessId
from clined.core.limits import check_enforceable
from clined.core.spec import RunSpec
from clined.host import cgroups
from clined.host.logs import log
from clined.host.paths import Paths
from clined.host.systemd import scopes
from clined.spoke.forked import ForkLauncher
from clined.spoke.handle import ForkServer


class ScopeLauncher(ForkLauncher):
    isolation = "cgroup"

    def __init__(self, paths: Paths, server: ForkServer) -> None:
        super().__init__(paths, server)
        self._machine = scopes.machine()

    def check(self, spec: RunSpec) -> None:
        obstacle = "its cgroup controller is not delegated to you; `clined doctor` gives the cure"
        check_enforceable(spec, cgroups.delegated(), obstacle)

    async def place(self, session_id: str, process: ProcessId | None, spec: RunSpec) -> None:
        assert process
        self.check(spec)
        try:
            await scopes.place(session_id, process, self._machine.share(spec))
        except ServiceError as error:
            if spec.memory or spec.cpus or spec.max_tasks:
                raise
            self.isolation = ForkLauncher.isolation
            log.error("a spoke runs without limits", session_id=session_id, error=str(error))
        else:
            self.isolation = ScopeLauncher.isolation

    async def end(self, session_id: str, process: ProcessId | None, *, dismissed: bool) -> None:
        try:
            await super().end(session_id, process, dismissed=dismissed)
        finally:
            if process:
                await asyncio.to_thread(scopes.end, session_id, process)
