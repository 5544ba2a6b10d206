"""The payload of Cline's `session.create`, read as clined's options and secrets."""

from typing import Any

from msgspec import field

from clined.core.messages import Json
from clined.core.spec import RunSpec, Secrets
from clined.protocol.frames import Payload
from clined.protocol.offers import Contribution

_EFFORTS = ("none", "low", "medium", "high", "xhigh")


class Connection(Payload):
    """Which model to call, and how."""

    provider_id: str | None = None
    model_id: str | None = None
    api_key: str | None = None
    base_url: str | None = None
    headers: dict[str, str] | None = None
    thinking: bool | None = None
    reasoning_effort: str | None = None

    def options(self) -> Json:
        effort = self.reasoning_effort if self.reasoning_effort in _EFFORTS else None
        thinking = (
            None if self.thinking is False else effort or ("medium" if self.thinking else None)
        )
        return _given(
            provider=self.provider_id,
            model=self.model_id,
            base_url=self.base_url,
            thinking=thinking,
        )


class Compaction(Payload):
    enabled: bool | None = None
    strategy: str | None = None


class Execution(Payload):
    max_consecutive_mistakes: int | None = None


class Checkpoints(Payload):
    enabled: bool | None = None


class SessionConfig(Connection):
    session_id: str | None = None
    system_prompt: str | None = None
    cwd: str | None = None
    workspace_root: str | None = None
    mode: str | None = None
    enable_tools: bool | None = None
    enable_spawn_agent: bool | None = None
    enable_agent_teams: bool | None = None
    max_iterations: int | None = None
    compaction: Compaction | None = None
    execution: Execution | None = None
    checkpoint: Checkpoints | None = None


class RuntimeOptions(Payload):
    auto_approve_tools: bool | None = None
    mode: str | None = None
    system_prompt: str | None = None
    max_iterations: int | None = None
    enable_tools: bool | None = None
    enable_spawn: bool | None = None
    enable_teams: bool | None = None
    timeout_seconds: float | None = None
    config_extensions: list[str] | None = None
    client_contributions: list[Contribution] | None = None


class ModelSelection(Payload):
    provider: str | None = None
    model: str | None = None
    api_key: str | None = None


class Creation(Payload):
    workspace_root: str | None = None
    cwd: str | None = None
    session_config: SessionConfig = field(default_factory=SessionConfig)
    runtime_options: RuntimeOptions = field(default_factory=RuntimeOptions)
    model_selection: ModelSelection = field(default_factory=ModelSelection)
    metadata: Json = {}
    tool_policies: Json | None = None
    initial_messages: list[Json] | None = None
    # The rest is clined's own. Its options win over Cline's.
    options: Json = {}
    environment: dict[str, str] | None = None

    @property
    def interactive(self) -> bool:
        return self.metadata.get("interactive") is not False

    @property
    def marks(self) -> Json:
        """What the session's metadata says of these settings."""
        listing = self.session_config.checkpoint
        return {"checkpointEnabled": True} if listing and listing.enabled else {}

    def secrets(self) -> Secrets:
        config = self.session_config
        return Secrets(config.api_key or self.model_selection.api_key, config.headers or {})

    def run_options(self) -> Json:
        config, runtime, selection = self.session_config, self.runtime_options, self.model_selection
        workspace = config.workspace_root or self.workspace_root
        compaction, listed = config.compaction or Compaction(), runtime.config_extensions
        weaker = _given(
            timeout=runtime.timeout_seconds or None,
            extensions=listed and [name for name in listed if name in RunSpec().extensions],
            provider=selection.provider,
            model=selection.model,
            mode=runtime.mode,
            system_prompt=runtime.system_prompt,
            max_turns=runtime.max_iterations,
            enable_tools=runtime.enable_tools,
            spawn_agent=runtime.enable_spawn,
            teams=runtime.enable_teams,
            # As in Cline's hub, only a policy makes a tool ask, and policies displace this flag.
            auto_approve=True
            if runtime.auto_approve_tools and self.tool_policies is None
            else None,
        )
        stronger = _given(
            cwd=config.cwd or self.cwd or workspace,
            workspace=workspace,
            mode=config.mode,
            system_prompt=config.system_prompt,
            max_turns=config.max_iterations,
            enable_tools=config.enable_tools,
            spawn_agent=config.enable_spawn_agent,
            teams=config.enable_agent_teams,
            compaction="off" if compaction.enabled is False else compaction.strategy,
            retries=(config.execution or Execution()).max_consecutive_mistakes,
            tool_policies=self.tool_policies,
            can_wait=self.interactive,
        )
        return weaker | config.options() | stronger | self.options


def _given(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value is not None and value != ""}
