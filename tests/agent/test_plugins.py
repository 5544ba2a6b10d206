import sys

import pytest

from clined.core.errors import ConfigError
from tests.support.files import notices, write

PLUGIN = """\
from msgspec import Struct

from clined.agent.extension import Extension, Tool
from clined.core.errors import DeniedError


class Name(Struct):
    name: str


class Greeter(Extension):
    def tools(self):
        yield Tool.typed("greet", "Greet someone.", Name, lambda call, it: f"hello {it.name}")

    def instructions(self):
        return "Be polite."

    def before_tool(self, tool, use, review):
        if use.input == {"name": "thief"}:
            raise DeniedError("No thieves.")
        assert use.input != {"name": "bug"}

    def after_tool(self, use, result):
        assert use.input != {"name": "late bug"}
"""


@pytest.fixture(autouse=True)
def _restore_bytecode_setting(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)


def test_a_plugin_adds_tools_instructions_and_hooks(bench):
    path = write(bench.paths.home / "plugins/greeter.py", PLUGIN)
    journal = bench.run(*[("greet", {"name": n}) for n in ("Ann", "thief", "bug", "late bug")])
    greeted, thief, bug, late = journal.of("tool.finished")
    assert (greeted.output, late.output) == ("hello Ann", "hello late bug")
    assert (thief.denied, thief.error) == (True, "No thieves.")
    assert bug.denied
    assert bug.error.startswith(f"plugin {path}, line 21: AssertionError")
    assert notices(journal)[0].startswith(f"plugin {path}, line 24")
    assert "Be polite." in bench.model.requests[0].system
    assert list(path.parent.iterdir()) == [path]


def test_a_package_on_a_plugin_path_is_loaded(bench, tmp_path):
    write(tmp_path / "pack/inner.py", PLUGIN)
    write(tmp_path / "pack/__init__.py", "from .inner import Greeter")
    bench.options = {"plugin_paths": [str(tmp_path / "pack")]}
    assert bench.call("greet", name="Ann").output == "hello Ann"
    bench.options["mode"] = "plan"
    assert bench.call("greet", name="Ann").rejected


def test_an_installed_plugin_is_found_by_its_entry_point(bench, tmp_path, monkeypatch):
    site = write(tmp_path / "site/installed_greeter.py", PLUGIN).parent
    monkeypatch.syspath_prepend(site)
    assert bench.call("greet", name="Ann").rejected
    write(site / "greeter-1.dist-info/METADATA", "Name: greeter\nVersion: 1\n")
    points = "[clined.plugins]\ngreeter = installed_greeter:Greeter\n"
    write(site / "greeter-1.dist-info/entry_points.txt", points)
    assert bench.call("greet", name="Ann").output == "hello Ann"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nimport missing_thing", "bad.py, line 2: ModuleNotFoundError"),
        ("\n\ndef (", r"SyntaxError.*line 3"),
        ("raise SystemExit(1)", "SystemExit"),
        ("x = 1", "defines no subclass"),
    ],
)
def test_a_plugin_that_cannot_load_stops_the_run(bench, text, cause):
    write(bench.paths.home / "plugins/bad.py", text)
    with pytest.raises(ConfigError, match=cause):
        bench.run()


def test_javascript_plugins_are_reported_and_need_no_trust(bench):
    path = write(bench.workspace / ".cline/plugins/a.ts", "export default {}")
    assert notices(bench.run()) == [f"{path} is left out: JavaScript plugins are not supported."]
