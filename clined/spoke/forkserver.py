"""The fork server: imports the agent and the provider's SDK once, and forks spokes that share them.

It reads one request a line from its hub: `load`, `fork [PROVIDER]` or `revive FLAGS`. It never
sees a session's environment or key. If the hub dies after a `revive`, the fork server starts
another and exits; that hub starts a fork server of its own.
"""

import contextlib
import gc
import os
import signal

from clined.core.providers import DEFAULT_PROVIDER
from clined.host import daemons, processes, settings
from clined.host.logs import log
from clined.host.paths import Paths

_FORKS_UNREHEARSED = 2  # so that the first run does not wait, and an unused hub stays small
_REHEARSALS = 9  # Python specialises a function on its eighth call


def main() -> None:
    gc.disable()  # a collection would only copy pages that the spokes could share
    signal.signal(signal.SIGCHLD, _reap)
    paths = Paths()
    log.write_to(paths.hub_log)

    from clined import agent
    from clined.agent import mcp, plugins, providers
    from clined.core import events
    from clined.spoke.pinning import pin
    from clined.spoke.process import run_spoke
    from clined.spoke.rehearsal import rehearse

    pin(agent)
    processes.subreaper_switch()
    events.decoder()
    loaded: dict[str, providers.ProviderModule] = {}
    revival: list[str] | None = None
    forks = 0
    with open(0, "rb", buffering=0, closefd=False) as requests:
        for verb, *named in (line.decode().split() for line in requests):
            if verb == "revive":
                revival = named
                continue
            # Loading ahead only saves time. A run that meets the same fault reports it.
            with contextlib.suppress(Exception):
                for name in named or ([] if loaded else [_usual_provider(paths)]):
                    if name not in loaded:
                        (module := providers.load(name)).warm_up()
                        loaded[name] = module
            with contextlib.suppress(Exception):
                plugins.entry_points()
                mcp.warm_up(paths)
            gc.freeze()
            if verb != "fork":
                continue
            if os.fork() == 0:
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                gc.enable()
                if not named:  # a spare has time to copy the pages that its first run will write to
                    rehearse(loaded.values(), runs=int(forks >= _FORKS_UNREHEARSED))
                run_spoke(paths)
            if (forks := forks + 1) == _FORKS_UNREHEARSED:
                rehearse(loaded.values(), runs=_REHEARSALS)
    if revival is not None and paths.hub_lock.exists():
        daemons.spawn_hub(paths, *revival)


def _reap(number: int, frame: object) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _usual_provider(paths: Paths) -> str:
    return settings.read_providers(paths).last_used_provider or DEFAULT_PROVIDER


if __name__ == "__main__":
    main()
