"""Sessions written straight to a log, and damage done to it."""

import contextlib
import subprocess

import apsw

from clined.core.events import run as ev
from clined.core.events.session import PromptAccepted, SessionCreated
from clined.core.ids import now_ms
from clined.core.messages import Text, ToolUse, Usage
from clined.core.spec import RunSpec
from clined.store.log import Draft, Log


def reply(*blocks, cost=0.0, model="small"):
    used = Usage(100, 10, cost=cost)
    return ev.ModelReplied(blocks, "end_turn", "script", model, used, used, used)


def opening(prompt="a prompt", workspace="/project", **creation):
    spec = RunSpec(provider="script", model="small", cwd=workspace, workspace=workspace)
    return [SessionCreated(spec, **creation), PromptAccepted("run", prompt), ev.RunStarted("run")]


def conversation(prompt="a prompt", answer="an answer", command="true", output="", **more):
    """The events of a session with one finished run of two turns."""
    use = ToolUse("call", "run_commands", {"commands": [command]})
    charged = {name: more.pop(name) for name in ("cost", "model") if name in more}
    return [
        *opening(prompt, **more),
        ev.TurnStarted(1),
        reply(use, **charged),
        ev.ToolStarted(use.id, use.name, use.input),
        ev.ToolFinished(use.id, use.name, output),
        ev.TurnEnded(1, 1),
        ev.TurnStarted(2),
        ev.TextStreamed(answer),
        reply(Text(answer), **charged),
        ev.TurnEnded(2, 0),
        ev.RunEnded("run", "completed", answer),
    ]


def write(path, time=None, /, **streams):
    with contextlib.closing(Log(path)) as log:
        drafts = [Draft(s, e, time or now_ms()) for s, events in streams.items() for e in events]
        return log.append(drafts)


def tamper(path, sql, *values):
    """Change a file behind its triggers' backs."""
    with contextlib.closing(apsw.Connection(str(path))) as db:
        db.set_busy_timeout(60_000)
        db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        db.execute(sql, values)


def garble(path, stream):
    sql = "UPDATE events SET body = substr(body, 1, 30) WHERE stream = ? AND number = 5"
    tamper(path, sql, stream)


def holders(folder, text):
    """The files that hold `text`. Reading them here would drop SQLite's locks on them."""
    found = subprocess.run(["grep", "-rl", text, folder], capture_output=True, text=True)
    return found.stdout.splitlines()


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
