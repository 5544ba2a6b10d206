"""What much work costs: many sessions at once, a long session, and many idle schedules."""

import contextlib
import http.client
import itertools
import json
import socket
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from .rig import Row, cpu_of, peak_of, rig

Figures = dict[tuple[str, str], float]  # by name and unit

_IDLE_SECONDS = 10
_WINDOW = 100  # turns


def _rows(small: Figures, large: Figures) -> Iterator[Row]:
    return (Row(*key, small[key], large[key]) for key in small)


def _crowd(options: Namespace, count: int) -> Figures:
    with rig(options.folder) as home, ThreadPoolExecutor(count) as threads:
        command = {"name": "run_commands", "input": {"commands": ["true"]}}
        script = home.script({"tools": [command]}, {"text": "Done."})
        home.output("-m", script, "wait for the fork server")
        request = {"create": True, "options": {"model": script, "cwd": str(home.workspace)}}
        with home.client() as client:
            began, before, waits = time.monotonic(), cpu_of(home.hub), []
            sent = [
                threads.submit(
                    client.call, "run.enqueue", sessionId=f"s{n}", prompt="go", **request
                )
                for n in range(count)
            ]
            while (
                not waits
                or not all(f.done() for f in sent)
                or client.call("run.active")["sessions"]
            ):
                waits.append(home.cost("hub", "status").wall)
            wall, cpu = time.monotonic() - began, cpu_of(home.hub) - before
            rows = client.call("session.history", limit=count)["sessions"]
        if (done := sum(row["status"] == "completed" for row in rows)) != len(sent):
            raise SystemExit(f"only {done} of {count} sessions completed")
        for future in sent:
            future.result()
        return {
            ("time per session", "ms"): wall / count * 1000,
            ("hub CPU per session", "ms"): cpu / count * 1000,
            ("hub memory", "MiB"): peak_of(home.hub),
            ("slowest hub status", "ms"): max(waits) * 1000,
        }


def crowd(options: Namespace) -> Iterator[Row]:
    """A tenth of the sessions at once, then all of them. Each must complete."""
    return _rows(_crowd(options, max(options.crowd // 10, 1)), _crowd(options, options.crowd))


def turns(options: Namespace) -> Iterator[Row]:
    """Turns 101 to 200 of one session, then its last 100. The spoke sends the whole request."""
    from ..peerbench import model

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    last, samples = options.turns, {}
    prompt = model.Script("long", turns=last + _WINDOW).prompt()
    flags = "--json", "-P", "anthropic", "--compaction", "off", "--max-turns", last + 2 * _WINDOW
    with subprocess.Popen([sys.executable, model.__file__, str(port)]) as server:
        try:
            with rig(options.folder) as home:
                url = f"http://127.0.0.1:{port}/v1"
                home.environment |= {"ANTHROPIC_API_KEY": "sk-ant-none", "ANTHROPIC_BASE_URL": url}
                with home.spawn(*flags, prompt) as run:
                    calls = (line for line in run.stdout or () if '"say":"command"' in line)
                    for turn, _ in enumerate(calls, 1):
                        if turn == 1:
                            pids = home.hub, json.loads(home.output("ps", "--json"))[0]["pid"]
                        if turn in (_WINDOW, 2 * _WINDOW, last - _WINDOW, last):
                            samples[turn] = tuple(map(cpu_of, pids)), tuple(map(peak_of, pids))
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as asking:
                asking.request("GET", "/requests/long")
                requests = json.load(asking.getresponse())
        finally:
            server.terminate()

    def figures(end: int) -> Figures:
        (before, _), (after, peaks) = samples[end - _WINDOW], samples[end]
        names = "hub CPU per turn", "spoke CPU per turn"
        spent = zip(names, before, after, strict=True)
        pairs = itertools.pairwise(requests[end - _WINDOW : end])
        gap = statistics.median(later["arrived"] - first["finished"] for first, later in pairs)
        return {(name, "ms"): (b - a) / _WINDOW * 1000 for name, a, b in spent} | {
            ("from a reply to the next request", "ms"): gap * 1000,
            ("hub memory", "MiB"): peaks[0],
            ("spoke memory", "MiB"): peaks[1],
        }

    return _rows(figures(2 * _WINDOW), figures(last))


def _idle(options: Namespace, count: int) -> Figures:
    with rig(options.folder) as home:
        home.output("hub", "start")
        month = (time.gmtime().tm_mon + 5) % 12 + 1  # half a year away
        fields = {"prompt": "go", "workspaceRoot": str(home.workspace), "model": home.script()}
        with home.client() as client:
            for number in range(count):
                pattern = f"{number % 60} {number % 24} 1 {month} *"
                client.call("schedule.create", name=f"s{number}", cronPattern=pattern, **fields)
        home.output("hub", "stop")
        start = home.cost("hub", "start")
        time.sleep(_IDLE_SECONDS)  # the work of starting is over by then
        before = cpu_of(home.hub)
        time.sleep(_IDLE_SECONDS)
        return {
            ("hub start: time", "ms"): start.wall * 1000,
            ("hub CPU until idle", "ms"): before * 1000,
            ("hub CPU per idle second", "ms"): (cpu_of(home.hub) - before) / _IDLE_SECONDS * 1000,
            ("hub memory", "MiB"): peak_of(home.hub),
        }


def schedules(options: Namespace) -> Iterator[Row]:
    """One schedule, then many. None is due."""
    return _rows(_idle(options, 1), _idle(options, options.schedules))
