"""The agent loop and a real provider in the test's own process, on a clock that skips waits."""

import contextlib
import json
from unittest import mock

from clined.agent import providers
from clined.agent.extension import Context, Extension, Tool
from clined.agent.loop import AgentLoop
from clined.core.events import decode, encode
from clined.core.events.run import RunStarted
from clined.core.events.session import PromptAccepted, SessionCreated
from clined.core.ids import new_id
from clined.core.spec import RunSpec, Secrets
from clined.host.paths import Paths
from tests.support.bench import KeptJournal
from tests.support.model import KEY, MODEL, Model, call
from tests.support.platforms import Bedrock, Chat, Vertex

SERVERS = {
    "anthropic": (Model, MODEL),
    "bedrock": (Bedrock, "global.anthropic.claude-sonnet-4-6"),
    "vertex": (Vertex, MODEL),
    "openai-native": (Chat, "gpt-4o"),
    "openai-compatible": (Chat, "local-model"),
    "openrouter": (Chat, "anthropic/claude-sonnet-4.6"),
}
CLOUDS = {"bedrock": {"aws": {"region": "eu-west-1"}}, "vertex": {"gcp": {"projectId": "mine"}}}


def echo(text, times=1):
    return call("echo", text=text, times=times)


class Echo(Extension):
    def tools(self):
        def run(invocation, input):
            return input["text"] * input.get("times", 1)

        return [Tool("echo", "Repeats text.", {"type": "object"}, run)]


class Talk:
    def __init__(self, folder, provider="anthropic"):
        self.paths = Paths(folder / ".cline", environment={})
        self.paths.settings.mkdir(parents=True)
        self.store(**CLOUDS)
        self.key = KEY
        self.extensions = [Echo]
        self.waits = []  # in seconds
        self._now = 1_000_000
        self._servers = []
        self.use(provider)
        self.journal = KeptJournal("talk")
        self.journal.record(SessionCreated(self.spec))

    def use(self, provider):
        server, model = SERVERS[provider]
        self.model = server()
        self._servers.append(self.model)
        self.spec = RunSpec(provider=provider, model=model, base_url=self.model.url, cwd="/")

    def store(self, **settings):
        entries = {name: {"settings": own} for name, own in settings.items()}
        self.paths.providers.write_text(json.dumps({"providers": entries}))

    def declare(self, text):
        self.paths.config.write_text(f'[models."{self.spec.model}"]\n{text}')

    def run(self, prompt="go", **options):
        """Run to the end with a new agent, which knows only what the events say."""
        events, self.journal = self.journal.events, KeptJournal("talk")
        self.journal.record(*(decode(encode(event)) for event in events))
        spec, run_id = self.spec.amended(options), new_id("run")
        self.journal.record(PromptAccepted(run_id, prompt, spec=spec), RunStarted(run_id))
        context = Context(self.journal, self.paths, spec, Secrets(self.key, environment={}))
        provider = providers.load(spec.provider).connect(context)
        agent = AgentLoop(context, provider, [kind(context) for kind in self.extensions])
        with (
            contextlib.closing(agent),
            mock.patch("clined.agent.loop.now_ms", lambda: self._now),
            mock.patch("clined.agent.turn.now_ms", lambda: self._now),
        ):
            agent.advance()
            while run := self.journal.session.run:
                self.waits.append((run.wait.until - self._now) / 1000)
                self._now = run.wait.until
                agent.advance()
        return self.journal.events[-1]

    def of(self, kind):
        return self.journal.of(kind)

    def blocks(self, kind, request=-1):
        messages = self.model.requests[request]["messages"]
        return [b for message in messages for b in message["content"] if b["type"] == kind]

    def close(self):
        for server in self._servers:
            server.close()
        assert not [refusal for server in self._servers for refusal in server.refusals]
