"""An agent with no hub, for tests of tools and extensions."""

import os

from clined.agent.assembly import EXTENSIONS
from clined.agent.extension import Context
from clined.agent.journal import Journal
from clined.agent.loop import AgentLoop
from clined.agent.providers import Reply
from clined.core.events.run import RunStarted
from clined.core.events.session import PromptAccepted, SessionCreated
from clined.core.messages import Text, ToolUse, Usage
from clined.core.spec import RunSpec, Secrets
from clined.host import processes
from clined.host.environment import marker
from clined.host.paths import Paths


class KeptJournal(Journal):
    def __init__(self, session_id):
        super().__init__(session_id)
        self.events = []

    def _write(self, events):
        self.events += events

    def of(self, kind):
        return [event for event in self.events if event.kind == kind]


class OneTurn:
    """A model that makes the given calls, and then stops."""

    def __init__(self, calls):
        self.uses = [ToolUse(f"call_{n}", name, input) for n, (name, input) in enumerate(calls)]
        self.requests = []

    def complete(self, request, on_delta):
        self.requests.append(request)
        blocks, self.uses = self.uses or [Text("done")], []
        return Reply(blocks, "end_turn", Usage())

    def close(self):
        pass


class Bench:
    def __init__(self, folder):
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.paths = Paths(folder / "home" / ".cline", environment={})
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder / "home")}
        self.options = {}  # of the RunSpec

    def run(self, *calls, prompt="go"):
        """Run a session with every extension, and return its journal."""
        place = str(self.workspace)
        spec = RunSpec(provider="script", model="none", cwd=place, workspace=place).amended(
            self.options
        )
        journal = KeptJournal("bench")
        journal.record(SessionCreated(spec), PromptAccepted("run", prompt), RunStarted("run"))
        context = Context(journal, self.paths, spec, Secrets(environment=self.environment))
        self.model = OneTurn(calls)
        agent = AgentLoop(context, self.model, [extension(context) for extension in EXTENSIONS])
        try:
            agent.advance()
        finally:
            agent.close()
        return journal

    def call(self, tool, /, **input):
        """The `ToolFinished` of one call."""
        [result] = self.run((tool, input)).of("tool.finished")
        return result

    def close(self):
        processes.end_session(marker(self.paths, "bench"), None)
