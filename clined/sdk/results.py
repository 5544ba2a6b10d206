"""What the SDK's calls return."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from clined.core.events.run import Denial, Reason, RunEnded
from clined.core.messages import Json, Usage
from clined.core.session import Status


@dataclass(frozen=True)
class RunResult:
    """A run that fails returns one too: look at `ok`."""

    run_id: str
    text: str  # the model's last words, or why the run stopped
    finish_reason: Reason
    iterations: int = 0
    usage: Usage = Usage()  # noqa: RUF009  it is frozen
    denials: tuple[Denial, ...] = ()
    duration_ms: int = 0

    @property
    def ok(self) -> bool:
        return self.finish_reason == "completed"

    @classmethod
    def of(cls, end: RunEnded) -> Self:
        spent = end.usage + end.child_usage
        return cls(end.run_id, end.text, end.reason, end.turns, spent, end.denials, end.duration_ms)


@dataclass(frozen=True)
class SessionInfo:
    session_id: str
    status: Status
    title: str
    provider: str
    model: str
    cwd: str
    created_at: int  # milliseconds since 1970
    updated_at: int
    usage: Usage  # with that of its sub-agents and teammates
    metadata: Json

    @classmethod
    def of(cls, record: Json) -> Self:
        metadata, spent = record["metadata"], record["aggregateUsage"]
        counts = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "totalCost")
        return cls(
            session_id=record["sessionId"],
            status=record["status"],
            title=metadata.get("title", ""),
            provider=metadata["provider"],
            model=metadata["model"],
            cwd=record["cwd"],
            created_at=record["createdAt"],
            updated_at=record["updatedAt"],
            usage=Usage(*(spent[name] for name in counts)) + Usage(unpriced="costUnknown" in spent),
            metadata=metadata,
        )


@dataclass(frozen=True)
class StartResult:
    """One file on the hub's machine holds both the manifest and the messages."""

    session_id: str
    manifest: SessionInfo
    manifest_path: Path
    messages_path: Path
    result: RunResult | None  # of the first prompt, if there was one
