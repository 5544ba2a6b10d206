"""What a run may do. A `RunSpec` is logged; `Secrets` never are."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from clined.core.errors import ConfigError
from clined.core.messages import Json

Mode = Literal["act", "plan", "yolo"]
Customisation = Literal["rules", "skills", "plugins"]
Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(gt=0, le=1e9)]


class ToolPolicy(Struct, frozen=True, omit_defaults=True, rename="camel"):
    enabled: bool | None = None
    auto_approve: bool | None = None


class CommandPolicy(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Globs over commands. `deny` wins, and an `allow` list excludes all else."""

    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    allow_redirects: bool = False


class Checkout(Struct, frozen=True):
    """A git worktree that clined made."""

    root: str
    source: str  # the working tree at whose HEAD it began
    origin: str  # the user's own working tree, of which `source` may itself be a worktree
    branch: str | None = None


class RunSpec(Struct, frozen=True, kw_only=True):
    """Every setting of one run, resolved, so that recovery drops no guard."""

    provider: str = ""
    model: str = ""
    base_url: str | None = None
    thinking: Literal["none", "low", "medium", "high", "xhigh"] | None = None
    system_prompt: str | None = None
    compaction: Literal["agentic", "basic", "off"] = "agentic"

    cwd: str = ""
    workspace: str = ""
    worktree: bool = False  # asks for one, as a session is created: see `in_worktree`
    checkout: Checkout | None = None
    path: str | None = None
    locale: dict[str, str] = {}
    umask: Annotated[int, Meta(ge=0, le=0o777)] = 0o022

    mode: Mode = "act"
    enable_tools: bool = True
    spawn_agent: bool = True
    teams: bool = True
    auto_approve: bool = True
    tool_policies: dict[str, ToolPolicy] = {}
    can_wait: bool = True  # for a person; if not, what needs approval is denied

    command_permissions: CommandPolicy | None = None
    fail_on_denial: bool = False
    sandbox: bool = False
    sandbox_network: bool = False
    add_dirs: tuple[Annotated[str, Meta(pattern="^/")], ...] = ()
    fetch_private: bool = False
    checkpoints: bool = True

    extensions: tuple[Customisation, ...] = ("rules", "skills", "plugins")
    hooks_dir: str | None = None
    plugin_paths: tuple[str, ...] = ()
    workspace_code: bool = True  # the repository's hooks, plugins and MCP servers, if trusted
    trusted_code: tuple[str, ...] = ()  # fingerprints of files, from --trust

    timeout: Amount | None = None
    retries: Annotated[int, Meta(ge=0)] = 3
    max_attempts: Count = 16  # of one model call: about an hour of back-off
    stall_timeout: Amount = 300
    max_turns: Count = 1000
    max_cost: Amount | None = None

    # Unset, each is a share of the machine wherever that can be enforced.
    memory: str | None = None
    cpus: Annotated[float, Meta(ge=0.01, le=1e6)] | None = None
    max_tasks: Count | None = None

    @property
    def confined(self) -> bool:
        """Whether its commands run under bubblewrap."""
        return self.sandbox or self.mode == "plan"

    def offers(self, tool: str) -> bool:
        return self.enable_tools and self._policy(tool, "enabled", default=True)

    def needs_approval(self, tool: str) -> bool:
        return not self._policy(tool, "auto_approve", default=self.auto_approve)

    def _policy(self, tool: str, field: str, *, default: bool) -> bool:
        for name in (tool, "*"):
            if (choice := getattr(self.tool_policies.get(name), field, None)) is not None:
                return bool(choice)
        return default

    def amended(self, options: Json, source: str = "the run's options") -> "RunSpec":
        """A copy with `options` checked and applied."""
        if not options:
            return self
        if unknown := options.keys() - self.__struct_fields__:
            raise ConfigError(f"{source}: there is no setting named {min(unknown)!r}")
        try:
            return msgspec.convert(msgspec.to_builtins(self) | options, RunSpec)
        except msgspec.ValidationError as error:
            raise ConfigError(f"{source}: {error}") from None


class Secrets(Struct, frozen=True, omit_defaults=True):
    """What a run takes from the client that started it."""

    api_key: str | None = None
    headers: dict[str, str] = {}
    environment: dict[str, str] | None = None
    mcp_servers: Json = {}  # an editor's, as entries of a settings file; these hold tokens

    def __repr__(self) -> str:
        return "Secrets(...)"
