"""Any prefix of a log resumes into requests that the Messages API accepts."""

import json
import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from clined.agent.extension import Context, Extension, Tool
from clined.agent.loop import AgentLoop
from clined.agent.providers import Reply
from clined.agent.providers.anthropic_request import RequestEncoder
from clined.agent.tools.dialogue import ASK_QUESTION
from clined.core import endings, events
from clined.core.events import run as ev
from clined.core.events.session import PromptAccepted, SessionCreated
from clined.core.ids import new_id
from clined.core.messages import Text, Thinking, ToolUse, Usage
from clined.core.spec import RunSpec, Secrets, ToolPolicy
from clined.host.paths import Paths
from tests.support.bench import KeptJournal
from tests.support.model import MODEL, problem_with

POLICIES = {"guarded": ToolPolicy(auto_approve=False)}
SPEC = RunSpec(provider="anthropic", model=MODEL, retries=99, tool_policies=POLICIES)
PATHS = Paths("/nonexistent", environment={})

tool_names = st.sampled_from(["effect", "guarded", "delegated", "ask_question", "unknown"])
uses = st.builds(
    ToolUse, st.sampled_from(["a", "b", "odd id!", ""]), tool_names, st.just({"question": "?"})
)
replies = st.builds(
    lambda thinks, text, calls, cut: Reply(
        [*[Thinking("t", "signed:t")] * thinks, Text(text), *calls], "x", Usage(), cut
    ),
    st.booleans(),
    st.sampled_from(["", " ", "words"]),
    st.lists(uses, max_size=3),
    st.sampled_from([False, False, True]),
)


class Stage(Extension):
    """Plays the model, the tools, the hub and the person around one agent."""

    def __init__(self, script, choices, history):
        self.script, self.choices = list(script), choices
        self.journal = KeptJournal("session")
        self.journal.record(*(events.decode(events.encode(event)) for event in history))
        self.effects = []
        self._encoder = RequestEncoder(SPEC.provider, {"model": SPEC.model, "max_tokens": 1})
        super().__init__(Context(self.journal, PATHS, SPEC, Secrets(environment={})))

    def complete(self, request, on_delta):
        assert problem_with(json.loads(self._encoder.encode(request))) is None
        if self.choices.random() < 0.2:
            self.journal.record(PromptAccepted(new_id("run"), "also this", delivery="steer"))
        return self.script.pop(0) if self.script else Reply([Text("done")], "end_turn", Usage())

    def tools(self):
        schema = {"type": "object"}
        plain = [Tool(name, name, schema, self._effect) for name in ("effect", "guarded")]
        return [*plain, Tool("delegated", "delegated", schema), ASK_QUESTION]

    def _effect(self, call, input):
        self.effects.append(call.use.id)
        return self.choices.choice(["", "output"])

    def play(self):
        agent, session = AgentLoop(self.context, self, [self]), self.journal.session
        while session.busy:
            if session.run is None:
                self.journal.record(ev.RunStarted(next(iter(session.queue))))
            agent.advance()
            if run := session.run:
                answers = [
                    ev.ApprovalResolved(r.approval_id, self.choices.random() < 0.7, "so")
                    for r in run.approvals
                ]
                open_calls = [call.use for call in run.calls.values() if call.state == "delegated"]
                answers += [ev.ToolFinished(use.id, use.name, "from the hub") for use in open_calls]
                self.journal.record(self.choices.choice(answers))
        return self.journal.events


def check_whole(log):
    def of(kind):
        return [event for event in log if event.kind == kind]

    made = [
        block.id
        for event in of("model.replied")
        for block in event.blocks
        if isinstance(block, ToolUse)
    ]
    assert Counter(event.call_id for event in of("tool.finished")) == dict.fromkeys(made, 1)
    assert set(Counter(event.call_id for event in of("tool.started")).values()) <= {1}
    assert [event.run_id for event in of("run.ended")] == [
        event.run_id for event in of("run.started")
    ]


@settings(max_examples=80)
@given(st.lists(replies, max_size=4), st.integers(), st.booleans())
def test_any_prefix_resumes(script, seed, give_up):
    choices = random.Random(seed)
    log = Stage(script, choices, [SessionCreated(SPEC), PromptAccepted("run", "do it")]).play()
    check_whole(log)
    for length in range(2, len(log)):
        prefix = log[:length]
        resumed = Stage(script[:1], choices, prefix)
        if run := resumed.journal.session.run:
            ending = endings.closing(run, endings.interrupted("test"), 0)
            resumed.journal.record(*(ending if give_up else endings.orphaned(run)))
        resumed.journal.record(PromptAccepted("later", "go on"))
        check_whole(resumed.play())
        assert not set(resumed.effects) & {e.call_id for e in prefix if e.kind == "tool.started"}
