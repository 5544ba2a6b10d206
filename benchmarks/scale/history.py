"""What a long history costs: everyday commands, maintenance, and a backup beside a stream."""

import itertools
import statistics
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from . import generate
from .rig import Cost, Rig, Row, compared, median, rig

SMALL_SESSIONS = 100  # enough to fill a page of `history`


def store(options: Namespace, sessions: int) -> Path:
    data: Path = options.folder / f"{sessions}x{options.events}" / "data"
    generate.fill(data, sessions, options.events)
    return data


def _everyday(home: Rig) -> Iterator[tuple[str, Cost]]:
    oldest, script = generate.session_id(0), home.script({"text": "Done."})
    yield "history, no hub", home.cost("history")
    yield "hub start", home.cost("hub", "start")
    yield "history", home.cost("history")
    yield "ps", home.cost("ps")
    yield "attach", home.cost("attach", oldest[-6:])
    yield "search, a common word", home.cost("history", "search", generate.COMMON_WORD)
    yield "search, a rare word", home.cost("history", "search", generate.RARE_WORD)
    yield "search, a short prefix", home.cost("history", "search", generate.COMMON_WORD[:3])
    home.output("-m", script, "wait for the fork server")
    yield "a new run", home.cost("-m", script, "say done")
    yield "usage of a week", home.cost("usage", "--since", "7d")
    home.output("hub", "stop")


def commands(options: Namespace) -> Iterator[Row]:
    """Client and hub together, on a small store and on the large one."""
    small, large = store(options, SMALL_SESSIONS), store(options, options.sessions)
    costs: dict[str, tuple[list[Cost], list[Cost]]] = defaultdict(lambda: ([], []))
    with rig(options.folder, small) as first, rig(options.folder, large) as second:
        for _, (side, home) in itertools.product(range(options.rounds), enumerate((first, second))):
            for name, cost in _everyday(home):
                costs[name][side].append(cost)
    for name, sides in costs.items():
        yield from compared(name, *map(median, sides))


def _upkeep(options: Namespace, sessions: int) -> dict[str, Cost]:
    with rig(options.folder, store(options, sessions)) as old, rig(options.folder) as new:
        backup = old.root / "backup.db"
        costs = {"backup": old.cost("backup", backup), "restore": new.cost("restore", backup)}
        costs |= {name: new.cost(name) for name in ("verify", "rebuild")}
    share = 1000 / sessions
    return {name: Cost(c.wall * share, c.cpu * share, c.memory) for name, c in costs.items()}


def maintenance(options: Namespace) -> Iterator[Row]:
    """Time is per 1,000 sessions, so a ratio of 1 means in proportion to the log."""
    small, large = (_upkeep(options, sessions) for sessions in options.maintenance)
    for name in small:
        yield from compared(name, small[name], large[name])


def _gaps(home: Rig, *, backing_up: bool) -> list[float]:
    script = home.script({"text": "word " * 800, "delay": 0.01})
    times, backup = [], None
    with home.spawn("--json", "--partial", "-m", script, "talk on") as run:
        for line in run.stdout or ():
            if '"partial":true' in line:
                times.append(time.monotonic())
                if backing_up and (backup is None or backup.poll() == 0):
                    backup = home.spawn("backup", home.root / "backup.db")
    if backup:
        backup.terminate()
        if errors := backup.communicate()[1] if backup.wait() == 1 else "":
            raise SystemExit(f"the backup failed: {errors}")
    return [(later - earlier) * 1000 for earlier, later in itertools.pairwise(times)]


def stream(options: Namespace) -> Iterator[Row]:
    """Gaps between words sent 10 ms apart: alone, and while the large store is backed up."""
    with rig(options.folder, store(options, options.sessions)) as home:
        sides = _gaps(home, backing_up=False), _gaps(home, backing_up=True)
    yield Row("gap: p99", "ms", *(statistics.quantiles(gaps, n=100)[-1] for gaps in sides))
    yield Row("gap: longest", "ms", *map(max, sides))
