"""Cline's records, with the fields that are imported. All others are left behind."""

from datetime import datetime
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from clined.core.messages import Json, Usage

T = TypeVar("T")


def shaped(record: Any, shape: type[T]) -> T:
    """SQLite has no booleans, so this is lax."""
    return msgspec.convert(record, shape, strict=False)


def ms(time: datetime) -> int:
    return round(time.timestamp() * 1000)


class Metrics(Struct, frozen=True, rename="camel"):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None
    total_cost: float | None = None

    @property
    def usage(self) -> Usage:
        cost = self.total_cost if self.cost is None else self.cost
        tokens = self.input_tokens, self.output_tokens
        cached = self.cache_read_tokens, self.cache_write_tokens
        return Usage(*tokens, *cached, round(cost or 0, 10), cost is None and any(tokens))


class ModelInfo(Struct, frozen=True):
    id: str = ""
    provider: str = ""


class Stamp(Struct, rename="camel"):
    """What a stored message has besides its content."""

    model_info: ModelInfo | None = None
    metrics: Metrics | None = None
    metadata: Json | None = None


class Conversation(Struct):
    messages: list[Json]
    version: Literal[1] = 1


class Metadata(Struct, rename="camel"):
    title: str | None = None
    mode: str | None = None
    auto_approve_tools: bool | None = None
    schedule_id: str | None = None
    usage: Metrics | None = None


class Row(Struct):
    """A session, from the database or from its manifest."""

    session_id: str
    started_at: datetime
    status: str
    ended_at: datetime | None = None
    updated_at: datetime | None = None
    source: str = "cli"
    pid: int = 0
    interactive: bool = False
    provider: str = ""
    model: str = ""
    cwd: str = ""
    workspace_root: str = ""
    team_name: str | None = None
    enable_tools: bool = True
    enable_spawn: bool = True
    enable_teams: bool = True
    parent_session_id: str | None = None
    agent_id: str | None = None
    prompt: str | None = None
    messages_path: str | None = None
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def ended(self) -> int:
        return ms(self.ended_at or self.updated_at or self.started_at)


class Spec(Struct):
    """A schedule."""

    external_id: str
    title: str
    prompt: str
    workspace_root: str
    created_at: datetime
    updated_at: datetime
    schedule_expr: str | None = None
    timezone: str | None = None
    mode: str = "yolo"
    system_prompt: str | None = None
    provider_id: str | None = None
    model_id: str | None = None
    max_iterations: int | None = None
    timeout_seconds: float | None = None
    max_parallel: int = 1
    tags: list[str] = []
    metadata: Json = {}
