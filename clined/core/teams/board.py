"""The rules of the task board: a task has one holder, and is not begun before its dependencies."""

from clined.core.errors import ToolError
from clined.core.events import Event
from clined.core.events import team as ev
from clined.core.messages import Json
from clined.core.teams import rows
from clined.core.teams.inputs import TaskAction
from clined.core.teams.lookup import agent_named, find
from clined.core.teams.state import LEAD, Task, Team, next_id

MAX_TASKS = 1000


def act(team: Team, actor: str, call: TaskAction) -> tuple[list[Event], Json]:
    if call.action == "list":
        return [], {"action": "list", "tasks": _listed(team, call)}
    if call.action == "create":
        return _create(team, actor, call)
    if not call.task_id:
        raise ToolError(f"`{call.action}` needs a taskId.")
    task = find(team.tasks, call.task_id, "task")
    moved = _move(team, actor, task, call)
    repeat = (
        (task.status, task.assignee) == (moved.status, moved.assignee) == ("in_progress", actor)
    )
    result = {"action": call.action, "taskId": task.id, "status": moved.status}
    return [] if repeat else [moved], result


def freed(team: Team, agent_id: str, why: str, *, reserved: bool = False) -> list[Event]:
    """Give back what an agent was working on and, with `reserved`, what waited for it."""
    own = [task for task in team.tasks.values() if task.assignee == agent_id]
    return [
        *(ev.TaskMoved(t.id, "blocked", None, why) for t in own if t.status == "in_progress"),
        *(ev.TaskMoved(t.id, "pending", None) for t in own if t.status == "pending" and reserved),
    ]


def _listed(team: Team, call: TaskAction) -> list[Json]:
    assignee = LEAD if call.assignee == team.id else call.assignee
    return [
        rows.task_row(team, task)
        for task in team.tasks.values()
        if call.status in (None, task.status) and (not assignee or assignee == task.assignee)
    ]


def _create(team: Team, actor: str, call: TaskAction) -> tuple[list[Event], Json]:
    """A task can depend only on older ones, so there is never a cycle."""
    if not call.title:
        raise ToolError("`create` needs a title.")
    if len(team.tasks) >= MAX_TASKS:
        raise ToolError(f"The board is full, at {MAX_TASKS} tasks.")
    needed = {name: find(team.tasks, name, "task") for name in call.depends_on or ()}
    assignee = agent_named(team, call.assignee) if call.assignee else None
    task_id = next_id("task", team.tasks, 4)
    events: list[Event] = [
        ev.TaskCreated(task_id, call.title, call.description or "", actor, (*needed,), assignee)
    ]
    status = "pending"
    if assignee and all(task.status == "completed" for task in needed.values()):
        status = "in_progress"
        events.append(ev.TaskMoved(task_id, "in_progress", assignee))
    return events, {"action": "create", "taskId": task_id, "status": status}


def _move(team: Team, actor: str, task: Task, call: TaskAction) -> ev.TaskMoved:
    if task.status == "completed":
        raise ToolError(f"{task.id} is completed already.")
    overrules = actor == LEAD and call.action != "claim"
    if task.assignee not in (None, actor) and not overrules:
        raise ToolError(f"{task.id} belongs to {task.assignee}.")
    if call.action == "block":
        if not call.reason:
            raise ToolError("`block` needs a reason.")
        return ev.TaskMoved(task.id, "blocked", None, call.reason)
    if blockers := team.blockers(task):
        raise ToolError(f"{task.id} has to wait for {', '.join(blockers)}.")
    if call.action == "claim":
        return ev.TaskMoved(task.id, "in_progress", actor)
    return ev.TaskMoved(task.id, "completed", task.assignee or actor, call.summary or "")
