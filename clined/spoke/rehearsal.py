"""Throwaway runs in the fork server, which make every later spoke cheaper.

Python fills caches and rewrites bytecode as it first runs it. Done before the fork, that happens
once, and the pages stay shared. The runs use an empty home, so nothing of the user's is involved.
"""

import contextlib
import tempfile
from collections.abc import Collection
from pathlib import Path

import msgspec

from clined.agent.assembly import assemble
from clined.agent.extension import Context
from clined.agent.journal import Journal
from clined.agent.providers import ProviderModule
from clined.core.events.run import Reason, RunStarted
from clined.core.events.session import PromptAccepted, SessionCreated
from clined.core.spec import RunSpec, Secrets
from clined.host.paths import Paths

_SCRIPT = [
    {"tools": [{"name": "read_files", "input": {"files": [{"path": "script.json"}]}}]},
    {"text": "Done."},
]


def rehearse(providers: Collection[ProviderModule], runs: int) -> list[Reason | None]:
    """Returns how the runs ended. It only saves time, so a fault is left for a real run to meet."""
    reasons = []
    with contextlib.suppress(Exception):
        for provider in [*providers] * max(runs, 1):
            provider.warm_up()
        for _ in range(runs):
            with tempfile.TemporaryDirectory(prefix="clined-") as folder:
                reasons.append(_run_in(folder))
    return reasons


def _run_in(folder: str) -> Reason | None:
    Path(folder, "script.json").write_bytes(msgspec.json.encode(_SCRIPT))
    spec = RunSpec(
        provider="script",
        model="script.json",
        cwd=folder,
        workspace=folder,
        extensions=("rules", "skills"),
        workspace_code=False,
    )
    journal = Journal("rehearsal")
    journal.record(SessionCreated(spec), PromptAccepted("run", "Begin."), RunStarted("run"))
    paths, secrets = Paths(folder, environment={}), Secrets(environment={"HOME": folder})
    agent = assemble(Context(journal, paths, spec, secrets))
    agent.advance()
    agent.close()
    return journal.session.reason
