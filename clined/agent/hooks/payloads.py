"""What a hook reads on its standard input, in the shapes that Cline gives."""

import os

import msgspec

from clined import __version__
from clined.agent.extension import Context
from clined.core.events.run import Ending, ToolFinished
from clined.core.ids import iso, now_ms
from clined.core.messages import Json, ToolUse
from clined.core.teams.lineage import root_of
from clined.host.code import HOOK_EVENTS


def common(context: Context, event: str) -> Json:
    session, root = context.journal.session, context.spec.workspace
    return {
        "hookName": HOOK_EVENTS[event],
        "clineVersion": __version__,
        "timestamp": iso(now_ms()),
        "taskId": session.id,
        "sessionContext": {"rootSessionId": root_of(session)},
        "workspaceRoots": [root],
        "workspaceInfo": {"rootPath": root, "hint": os.path.basename(root)},
        "userId": context.environment.get("USER", "unknown"),
        "agent_id": session.id,
        "parent_agent_id": session.parent_id,
        "iteration": session.run.turns if session.run else 0,
    }


def before(use: ToolUse) -> Json:
    return {
        "tool_call": {"id": use.id, "name": use.name, "input": use.input},
        "preToolUse": _call(use),
    }


def after(use: ToolUse, result: ToolFinished) -> Json:
    ended = now_ms()
    return {
        "tool_result": {
            "id": use.id,
            "name": use.name,
            "input": use.input,
            "output": result.output,
            "durationMs": result.duration_ms,
            "startedAt": iso(ended - result.duration_ms),
            "endedAt": iso(ended),
        }
        | ({"error": result.error} if result.error else {}),
        "postToolUse": _call(use) | {"result": result.result.text, "success": not result.error},
    }


def ended(ending: Ending) -> tuple[str, Json]:
    """The event that `ending` is, and its fields."""
    if ending.reason == "completed":
        turn = {"outputText": ending.text, "status": "completed"}
        return "TaskComplete", {"turn": turn, "taskComplete": {"taskMetadata": {}}}
    if ending.reason == "aborted":
        return "TaskCancel", {"reason": ending.text, "taskCancel": {"taskMetadata": {}}}
    return "TaskError", {"error": {"name": ending.reason, "message": ending.text}}


def _call(use: ToolUse) -> Json:
    parameters = {
        name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for name, value in use.input.items()
    }
    return {"toolName": use.name, "parameters": parameters}
