"""The same work through each kind of client, and a team, short and then long."""

import json
import subprocess
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from clined import ClineCore

from .rig import EXECUTABLE, Rig, Row, cpu_of, rig

_SHORT, _LONG = 50, 800


def _use(name: str, **input: object) -> dict[str, Any]:
    return {"name": name, "input": input}


def _timed(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return (time.monotonic() - began) * 1000


def _by_sdk(home: Rig, script: str) -> None:
    with ClineCore.create(backend_mode="hub", home=home.paths.home) as core:
        started = core.start("go", provider="script", model=script, cwd=str(home.workspace))
    if not (started.result and started.result.ok):
        raise SystemExit(f"the SDK's run failed: {started.result}")


def _by_editor(home: Rig, script: str) -> float:
    """The prompt alone: an editor starts its agent once."""
    command = [EXECUTABLE, "--acp", "--auto-approve", "true", "-P", "script", "-m", script]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=home.environment, text=True, **pipes) as agent:

        def ask(method: str, **params: object) -> Any:
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(request), file=agent.stdin, flush=True)
            replies = map(json.loads, agent.stdout)
            return next(reply for reply in replies if reply.get("id") == method)["result"]

        ask("initialize", protocolVersion=1)
        session = ask("session/new", cwd=str(home.workspace), mcpServers=[])["sessionId"]
        prompt = [{"type": "text", "text": "go"}]
        return _timed(lambda: ask("session/prompt", sessionId=session, prompt=prompt))


def _clients(options: Namespace, turns: int) -> dict[str, float]:
    with rig(options.folder) as home:
        steps = ({"tools": [_use("run_commands", commands=[f"echo {n}"])]} for n in range(turns))
        script = home.script(*steps, {"text": "done"})
        home.output("hub", "start")
        figures = {
            "command line, per turn": _timed(lambda: home.output("-m", script, "go on")) / turns,
            "SDK, per turn": _timed(lambda: _by_sdk(home, script)) / turns,
            "editor, per turn": _by_editor(home, script) / turns,
        }
        session = json.loads(home.output("history", "--json"))[0]["sessionId"]
        figures["attach, per turn"] = _timed(lambda: home.output("attach", session)) / turns
        with home.client() as client:
            figures["the dashboard's first page"] = _timed(
                lambda: client.call("session.events", sessionId=session)
            )
        return figures


def clients(options: Namespace) -> Iterator[Row]:
    """A run of 50 scripted turns, then of 800, through each kind of client."""
    short, long = _clients(options, _SHORT), _clients(options, _LONG)
    return (Row(name, "ms", short[name], long[name]) for name in short)


def _team(options: Namespace, tasks: int) -> tuple[float, float]:
    """Wall time and the hub's CPU time, for each task."""
    names = "abc"
    spawn = [_use("team_spawn_teammate", agentId=name, rolePrompt="Help.") for name in names]
    turns: list[dict[str, Any]] = [{"tools": spawn}]
    for number in range(tasks):
        name, task = names[number % len(names)], f"task_{number + 1:04}"
        create = _use("team_task", action="create", title=f"Task {number}")
        moves = [_use("team_task", action=move, taskId=task) for move in ("claim", "complete")]
        turns.append({"tools": [create, _use("team_run_task", agentId=name, task=task)]})
        turns += [{"agent": name, "tools": moves}, {"agent": name, "text": "done"}]
    with rig(options.folder) as home:
        script = home.script(*turns, {"text": "done"})
        home.output("hub", "start")
        before = cpu_of(home.hub)
        wall = _timed(lambda: home.output("-m", script, "/team work"))
        return wall / tasks, (cpu_of(home.hub) - before) * 1000 / tasks


def team(options: Namespace) -> Iterator[Row]:
    """A lead and three teammates work through 30 tasks, then 300."""
    short, long = _team(options, 30), _team(options, 300)
    for name, few, many in zip(("time per task", "hub CPU per task"), short, long, strict=True):
        yield Row(name, "ms", few, many)
