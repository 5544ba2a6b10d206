"""Python plugins: subclasses of `Extension`, from entry points and from plugin folders.

A plugin may be a guard, so one that cannot be loaded ends the run, and one that raises while it
reviews a call blocks that call.
"""

import contextlib
import functools
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from clined.agent.extension import Context, Extension, Review, Tool
from clined.core.errors import ClinedError, ConfigError, DeniedError
from clined.core.events.run import Ending, ToolFinished
from clined.core.messages import ToolUse
from clined.host import code, trust

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "clined.plugins"


def entry_points() -> list["EntryPoint"]:
    """Scanning is slow, so it is done again only when something has been installed or removed."""
    return _scan(tuple(os.stat(folder).st_mtime_ns for folder in filter(os.path.isdir, sys.path)))


@functools.lru_cache(maxsize=1)
def _scan(stamp: tuple[int, ...]) -> list["EntryPoint"]:
    from importlib import metadata

    return list(metadata.entry_points(group=GROUP))


class Plugins(Extension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._plugins: list[tuple[str, Extension]] = []

    def load(self) -> None:
        self.close()
        if "plugins" not in self.context.spec.extensions:
            return
        for origin, find in self._sources():
            with self._blaming(origin, ConfigError):
                for kind in _extensions(find()):
                    self._plugins.append((origin, plugin := kind(self.context)))
                    plugin.load()

    def _sources(self) -> Iterator[tuple[str, Callable[[], Any]]]:
        context, places = self.context, self.context.places
        for chosen in context.spec.plugin_paths:
            if not os.path.exists(os.path.expanduser(chosen)):
                raise ConfigError(f"there is no plugin at {chosen}: check run.plugin_paths")
        yield from ((entry.name, entry.load) for entry in entry_points())
        for place in places.all("plugins"):
            for path in code.javascript_plugins(place):
                context.notice(f"{path} is left out: JavaScript plugins are not supported.")
            found = code.python_plugins(place)
            if found and place not in places.own("plugins"):
                trust.require(places, ["plugins"])
                if context.spec.sandbox:
                    raise ConfigError(
                        f"the plugins in {place} would run outside the sandbox: "
                        "pass --no-workspace-code"
                    )
            for path in found:
                yield str(path), functools.partial(_import, path)

    @contextlib.contextmanager
    def _blaming(self, origin: str, kind: type[ClinedError]) -> Iterator[None]:
        """Turn a plugin's fault into an error of `kind` that says where it is."""
        try:
            yield
        except DeniedError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}" for frame in frames if frame.filename == origin]
            problem = (
                error if isinstance(error, ClinedError) else f"{type(error).__name__}: {error}"
            )
            raise kind(f"plugin {origin}{''.join(lines[-1:])}: {problem}") from None

    def _each(self, ask: Callable[[Extension], Any], kind: type[ClinedError]) -> Iterator[Any]:
        for origin, plugin in self._plugins:
            with self._blaming(origin, kind):
                answer = ask(plugin)
            yield answer

    def _inform(self, tell: Callable[[Extension], None]) -> None:
        for origin, plugin in self._plugins:
            try:
                with self._blaming(origin, ClinedError):
                    tell(plugin)
            except ClinedError as error:
                if not self.context.journal.cancelled:
                    self.context.notice(str(error))

    def tools(self) -> Iterator[Tool]:
        for tools in self._each(lambda plugin: list(plugin.tools()), ConfigError):
            yield from (t for t in tools if t.read_only or self.context.spec.mode != "plan")

    def instructions(self) -> str:
        return "\n\n".join(filter(None, self._each(lambda p: p.instructions(), ConfigError)))

    def run_starting(self) -> Ending | None:
        return next(filter(None, self._each(lambda p: p.run_starting(), ConfigError)), None)

    def prompted(self, text: str) -> Ending | None:
        return next(filter(None, self._each(lambda p: p.prompted(text), ConfigError)), None)

    def before_tool(self, tool: Tool, use: ToolUse, review: Review) -> None:
        def ask(plugin: Extension) -> None:
            plugin.before_tool(tool, ToolUse(use.id, use.name, review.input), review)

        list(self._each(ask, DeniedError))

    def after_tool(self, use: ToolUse, result: ToolFinished) -> None:
        self._inform(lambda plugin: plugin.after_tool(use, result))

    def run_ending(self, ending: Ending) -> None:
        self._inform(lambda plugin: plugin.run_ending(ending))

    def close(self) -> None:
        self._inform(lambda plugin: plugin.close())
        self._plugins = []


def _import(path: Path) -> ModuleType:
    """Afresh each time, and under a name that no other module has."""
    sys.dont_write_bytecode = True  # a cache beside a plugin would be a file nobody has trusted
    name = f"clined_plugin_{os.urandom(6).hex()}"
    spec = importlib.util.spec_from_file_location(
        name, path / "__init__.py" if path.is_dir() else path
    )
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _extensions(found: Any) -> list[type[Extension]]:
    """`found` itself if it is a class, else the public ones that the module defines."""
    if not isinstance(found, ModuleType):
        return [found]
    kinds = [
        value
        for name, value in vars(found).items()
        if isinstance(value, type)
        and issubclass(value, Extension)
        and f"{value.__module__}.".startswith(f"{found.__name__}.")
        and not name.startswith("_")
    ]
    if not kinds:
        raise ConfigError("it defines no subclass of clined.agent.extension.Extension")
    return kinds
