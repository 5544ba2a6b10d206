import re
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from clined import __version__
from clined.cli.main import COMMANDS

ROOT = Path(__file__).parent.parent


def test_the_locked_requirements_satisfy_the_project_and_name_no_host():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for_users = [
        line for name in extras.keys() - {"test", "lint", "bench"} for line in extras[name]
    ]
    locked = (ROOT / "packaging" / "requirements.txt").read_text()
    pins = dict(re.findall(r"^(\S+)==(\S+)", locked, re.M))
    for wanted in map(Requirement, project["dependencies"] + for_users):
        pin = pins.get(canonicalize_name(wanted.name))
        assert wanted.name == "clined" or (pin and pin in wanted.specifier), "run packaging/lock"
    assert "://" not in locked


def test_the_package_has_the_projects_version():
    assert (ROOT / "debian" / "changelog").read_text().startswith(f"clined ({__version__})")


def test_the_manual_page_has_every_command_and_its_options():
    page = subprocess.check_output([sys.executable, ROOT / "packaging" / "manpage.py"], text=True)
    assert set(re.findall(r'^\.SS "\\&clined ([\w-]+)', page.replace(r"\-", "-"), re.M)) == {
        *COMMANDS
    }
    assert r"\-\-max\-tasks N" in page and r"\-\-abort" in page


def test_a_shell_completes_commands_and_flags(world):
    def complete(words):
        request = {"COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return world.run(env=request | {"_CLINED_COMPLETE": "bash_complete"}).stdout.split()

    assert complete("clined service un") == ["plain,uninstall"]
    assert complete("clined --memo") == ["plain,--memory"]


def test_the_example_settings_are_valid(world):
    example = (ROOT / "ops" / "clined.toml").read_text()
    world.write_settings("clined.toml", example)
    assert world.json("doctor")["checks"][0]["state"] == "ok"
