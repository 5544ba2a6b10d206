"""The one interface through which an agent gets tools, instructions and hooks."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from clined.agent.journal import Journal
from clined.core.events.run import Ending, Noticed, ToolFinished, ToolStreamed
from clined.core.masking import Masker, known_secrets
from clined.core.messages import Image, Json, ToolUse
from clined.core.spec import RunSpec, Secrets
from clined.host import environment
from clined.host.paths import Paths
from clined.host.places import Places


class Context:
    """What a run's extensions and tools work with."""

    def __init__(self, journal: Journal, paths: Paths, spec: RunSpec, secrets: Secrets) -> None:
        self.journal = journal
        self.paths = paths
        self.spec = spec
        self.secrets = secrets
        self.session_id = journal.session.id
        self.extensions: Sequence[Extension] = ()
        self.masker = Masker(known_secrets(secrets))
        self.environment = environment.for_run(spec, secrets)
        self.environment[environment.MARKER] = environment.marker(paths, self.session_id)

    @functools.cached_property
    def places(self) -> Places:
        return Places(self.paths, self.spec, self.environment)

    def notice(self, text: str) -> None:
        """Tell the people who follow the session."""
        self.journal.stage(Noticed(self.masker.mask(text)))

    def resolve(self, path: str) -> Path:
        """A path from the model, made absolute, with links followed."""
        if path == "~" or path.startswith("~/"):
            path = self.environment.get("HOME", "~") + path[1:]
        return Path(self.spec.cwd, path).resolve()


@dataclass(frozen=True)
class Invocation:
    """One call of a tool."""

    context: Context
    use: ToolUse

    def progress(self, update: Any) -> None:
        update = self.context.masker.mask(update)
        self.context.journal.record(ToolStreamed(self.use.id, self.use.name, update))


@dataclass(frozen=True)
class Outcome:
    """What a tool returns when its output is not all there is to say."""

    output: Any = None
    error: str | None = None
    images: tuple[Image, ...] = ()
    ending: Ending | None = None
    denied: bool = False  # a guard refused it, or a part of it


@dataclass(frozen=True)
class Tool:
    """`run(invocation, input)` returns any JSON or an `Outcome`, and raises `ToolError` to fail.

    A tool without `run` is delegated: the hub carries it out.
    """

    name: str
    description: str
    schema: Json
    run: Callable[[Invocation, Any], Any] | None = None
    input_type: Any = Json
    read_only: bool = False
    overlaps: bool = False  # it mostly waits, and may run beside others like it
    pre_approved: bool = False

    @classmethod
    def typed(
        cls,
        name: str,
        description: str,
        input_type: type[msgspec.Struct],
        run: Callable[[Invocation, Any], Any] | None = None,
        **traits: bool,
    ) -> "Tool":
        """A tool whose schema, and the checking of its input, come from a struct."""
        return cls(name, description, schema_of(input_type), run, input_type, **traits)


@dataclass
class Review:
    """What the extensions make of a call before it runs. Raising `DeniedError` refuses it."""

    input: Json
    needs_approval: bool
    notes: list[str] = field(default_factory=list)
    ending: Ending | None = None  # ends the run in place of the call


class Extension:
    """Lives while its session's runs keep the same settings in the same spoke.

    After a crash a new one may take over in the middle of a run, so `run_starting` and
    `before_tool` can be called again for the same run or call.
    """

    def __init__(self, context: Context) -> None:
        self.context = context

    def load(self) -> None:
        """Before all else in each run, also one that is taken over midway: read settings here."""

    def tools(self) -> Iterable[Tool]:
        """Asked before each turn."""
        return ()

    def instructions(self) -> str:
        """Text for the system prompt."""
        return ""

    def run_starting(self) -> Ending | None:
        """Before a run's first turn. An `Ending` stops it there."""
        return None

    def prompted(self, text: str) -> Ending | None:
        """Before the model sees the run's prompt, or one that a client steers it with."""
        return None

    def forgives_mistakes(self) -> bool:
        """Whether a run that has reached its limit of mistakes may start counting again."""
        return False

    def around_turn(
        self, system: str, tools: Sequence[Tool], take: Callable[[], Ending | None]
    ) -> Ending | None:
        """Let the model be asked. An `Ending` stops the run before any of its calls is made."""
        return take()

    def before_tool(self, tool: Tool, use: ToolUse, review: Review) -> None:
        """Before approval is asked for."""

    def around_tool(self, call: Invocation, tool: Tool, run: Callable[[], Outcome]) -> Outcome:
        """Carry out a call that has started, or change its outcome before that is recorded."""
        return run()

    def after_tool(self, use: ToolUse, result: ToolFinished) -> None:
        """After a call's result is recorded; for a delegated call, when its turn ends."""

    def run_ending(self, ending: Ending) -> None:
        """Before the agent ends a run. A run that the hub ends gets only `close`."""

    def close(self) -> None:
        """Let go of anything held."""


def schema_of(shape: Any) -> Json:
    """The JSON Schema of `shape`, with references inlined: not every model follows them."""
    schema = msgspec.json.schema(shape)
    definitions = schema.pop("$defs", {})

    def inline(node: Any, *, names: bool = False) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        if not names:
            if reference := node.get("$ref"):
                node = definitions[reference.rpartition("/")[2]] | node
            node = {key: value for key, value in node.items() if key not in ("$ref", "title")}
        return {k: inline(v, names=k == "properties" and not names) for k, v in node.items()}

    inlined: Json = inline(schema)
    return inlined
