"""Throwaway runs in the fork server, which make every later spoke cheaper.

Python fills caches and rewrites bytecode as it first runs it. Done before the fork, that happens
once, and the pages stay shared. The runs use an empty home, so nothing of the user's is involved.
"""

import tempfile
from collections.abc import Iterable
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

_ROUNDS = 9  # a function is specialised on its eighth call
_SCRIPT = [
    {"tools": [{"name": "read_files", "input": {"files": [{"path": "script.json"}]}}]},
    {"text": "Done."},
]


def rehearse(providers: Iterable[ProviderModule]) -> Reason | None:
    """Returns how the last run ended."""
    with tempfile.TemporaryDirectory(prefix="clined-") as folder:
        Path(folder, "script.json").write_bytes(msgspec.json.encode(_SCRIPT))
        for _ in range(_ROUNDS):
            reason = _run_in(folder)
            for provider in providers:
                provider.warm_up()
    return reason


def _run_in(folder: str) -> Reason | None:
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
