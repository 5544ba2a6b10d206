"""The inputs of the team tools, under Cline's names. A docstring is what the model is told."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from clined.core.events.team import EntryKind, RunEnd, TaskStatus

Line = Annotated[str, Meta(min_length=1, max_length=500)]
Prose = Annotated[str, Meta(pattern=r"\S", max_length=50_000)]
Remark = Annotated[str, Meta(max_length=50_000)]
Lines = Annotated[tuple[Line, ...], Meta(max_length=100)]


class Input(Struct, rename="camel"):
    pass


class SpawnAgent(Input):
    """Hand a self-contained task to a sub-agent, and get its report. It sees nothing of this
    conversation, and works in the same files. Several calls in one turn run in parallel."""

    system_prompt: Remark
    task: Prose


class SpawnTeammate(Input):
    """Add a teammate, for a large job with parts that can go on side by side. This brings you
    more team tools: a task board, mail, and team_run_task, which sets a teammate to work."""

    agent_id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=40)]
    role_prompt: Prose
    worktree: Annotated[
        bool, Meta(description="Give it a git worktree and branch of its own, from HEAD.")
    ] = False


class ShutdownTeammate(Input):
    """Dismiss a teammate, cancelling its runs and freeing its tasks."""

    agent_id: str
    reason: Remark | None = None


class Status(Input):
    """The members, and counts of tasks, runs, mail and outcomes."""


class TaskAction(Input):
    """Use the task board. `create` takes title, description, dependsOn and assignee. `list` filters
    by status and assignee. `claim` makes a task yours, unless it is taken or a dependency is open.
    `complete` takes a summary. `block` takes a reason, and frees the task for another claim."""

    action: Literal["create", "list", "claim", "complete", "block"]
    title: Line | None = None
    description: Remark | None = None
    depends_on: Lines | None = None
    assignee: str | None = None
    status: TaskStatus | None = None
    task_id: str | None = None
    summary: Remark | None = None
    reason: Remark | None = None


class RunTask(Input):
    """Set a teammate to work. `sync` returns its report. `async` returns at once, and the report
    comes to you as a message. A teammate does its runs one at a time, and remembers the earlier
    ones unless continueConversation is false."""

    agent_id: str
    task: Prose
    task_id: str | None = None
    run_mode: Literal["sync", "async"] | None = None
    continue_conversation: bool | None = None


class ListRuns(Input):
    """List the teammates' runs."""

    status: Literal["queued", "running"] | RunEnd | None = None
    agent_id: str | None = None
    include_completed: bool | None = None


class AwaitRuns(Input):
    """Wait for one run, or for all, and get the reports. It returns early if mail comes."""

    run_id: str | None = None


class CancelRun(Input):
    """End a queued or running run."""

    run_id: str
    reason: Remark | None = None


class Broadcast(Input):
    """Send mail to everyone else in the team. It wakes each, so use it sparingly."""

    subject: Line
    body: Prose
    task_id: str | None = None


class SendMessage(Broadcast, kw_only=True):
    """Send mail to a teammate, or to "lead". It wakes them, so send no mere acknowledgements."""

    to_agent_id: str


class ReadMailbox(Input):
    """Your unread mail or, with unreadOnly false, all of it. New mail also comes by itself."""

    unread_only: bool | None = None


class MissionLog(Input):
    """Note progress, a decision or a problem in the team's log, which the user reads."""

    kind: EntryKind
    summary: Prose
    task_id: str | None = None
    evidence: Lines | None = None
    next_action: Remark | None = None


class CreateOutcome(Input):
    """Start a document that the team writes together, section by section."""

    title: Line
    required_sections: Lines


class AttachFragment(Input):
    """Offer text for one section of an outcome."""

    outcome_id: str
    section: Line
    content: Prose
    source_run_id: str | None = None


class ReviewFragment(Input):
    """Approve or reject a fragment."""

    fragment_id: str
    approved: bool


class FinalizeOutcome(Input):
    """Close an outcome. Each required section needs an approved fragment."""

    outcome_id: str


class ListOutcomes(Input):
    """List the outcomes, with their fragments."""


class Cleanup(Input):
    """Dismiss all teammates, once no run is active. The board and worktrees are kept."""


# A teammate directs nobody, so no two members can wait for each other.
MEMBER_TOOLS: dict[str, type[Input]] = {
    "team_status": Status,
    "team_task": TaskAction,
    "team_list_runs": ListRuns,
    "team_send_message": SendMessage,
    "team_broadcast": Broadcast,
    "team_read_mailbox": ReadMailbox,
    "team_mission_log": MissionLog,
    "team_create_outcome": CreateOutcome,
    "team_attach_outcome_fragment": AttachFragment,
    "team_review_outcome_fragment": ReviewFragment,
    "team_list_outcomes": ListOutcomes,
}
LEAD_TOOLS: dict[str, type[Input]] = {
    "team_spawn_teammate": SpawnTeammate,
    "team_shutdown_teammate": ShutdownTeammate,
    "team_run_task": RunTask,
    "team_await_runs": AwaitRuns,
    "team_cancel_run": CancelRun,
    "team_finalize_outcome": FinalizeOutcome,
    "team_cleanup": Cleanup,
    **MEMBER_TOOLS,
}
