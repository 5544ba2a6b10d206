"""The rules, skills, hooks and so on that a new run here would find. None of their code is run."""

import os
from collections.abc import Callable, Iterable, Iterator

from clined.agent import plugins as installed
from clined.agent.assembly import EXTENSIONS
from clined.agent.extension import Context
from clined.agent.hooks import Hooks
from clined.agent.journal import Journal
from clined.agent.mcp import Mcp
from clined.cli.mcp import described
from clined.core.events.run import RunStarted
from clined.core.events.session import PromptAccepted, SessionCreated
from clined.core.messages import Json
from clined.core.spec import Secrets
from clined.host import code, environment, guidance, mcp_settings, trust
from clined.host.agents import definitions
from clined.host.guidance import Document, Report
from clined.host.places import Kind, Places


def _item(name: str, path: object, note: str = "") -> Json:
    return {"name": name, "path": environment.as_text(str(path)), "note": note}


def _documents(found: Iterable[Document]) -> Iterator[Json]:
    return (_item(document.name, document.path, document.description) for document in found)


def _standing(places: Places, kind: Kind, place: os.PathLike[str]) -> str:
    if place in places.own(kind):
        return ""
    return "not trusted" if trust.untrusted(places, [kind]) else "trusted"


def _hooks(places: Places, report: Report) -> Iterator[Json]:
    for folder in places.all("hooks"):
        for hook in code.hooks_in(folder):
            yield _item(hook.event, hook.path, _standing(places, "hooks", folder))


def _plugins(places: Places, report: Report) -> Iterator[Json]:
    yield from (_item(entry.name, entry.value, "entry point") for entry in installed.entry_points())
    for place in places.all("plugins"):
        for path in code.python_plugins(place):
            yield _item(path.stem, path, _standing(places, "plugins", place))
        for path in code.javascript_plugins(place):
            yield _item(path.stem, path, "JavaScript: not supported")


def _servers(places: Places, report: Report) -> Iterator[Json]:
    for name, entry in mcp_settings.servers(places, report).items():
        note = "disabled" if entry.server.disabled else _standing(places, "mcp", entry.source)
        yield described(name, entry) | {"note": note}


def _agents(places: Places, report: Report) -> Iterator[Json]:
    for name, definition in definitions(places, report).items():
        yield _item(name, definition.path, definition.description)


def _tools(places: Places, report: Report) -> Iterator[Json]:
    """Those built in. The others are known only once their server or plugin has started."""
    journal, spec = Journal("config"), places.spec
    journal.stage(SessionCreated(spec), PromptAccepted("run", ""), RunStarted("run"))
    context = Context(journal, places.paths, spec, Secrets(environment=environment.of_client()))
    for kind in EXTENSIONS:
        if kind not in (Hooks, Mcp, installed.Plugins):
            (extension := kind(context)).load()
            for tool in extension.tools():
                asks = spec.needs_approval(tool.name) and not tool.pre_approved
                note = "needs approval" if asks else ""
                yield _item(tool.name, "built in", note if spec.offers(tool.name) else "disabled")


LISTS: dict[str, Callable[[Places, Report], Iterable[Json]]] = {
    "rules": lambda *where: _documents(guidance.rules(*where)),
    "skills": lambda *where: _documents(guidance.skills(*where).values()),
    "workflows": lambda *where: _documents(guidance.workflows(*where).values()),
    "hooks": _hooks,
    "plugins": _plugins,
    "agents": _agents,
    "mcp": _servers,
    "tools": _tools,
}
