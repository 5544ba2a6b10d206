import json
import re
from pathlib import Path

import pytest

import clined
from clined.cli.config import KINDS, inventory, tables
from clined.core.errors import UsageError
from tests.support.files import SAVINGS, mock_server, servers, write
from tests.support.model import KEY, say

FILE = "# Mine\n[run]\nretries = 5  # and why\n"


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "clined.toml", FILE)


def test_every_table_that_the_code_reads_is_known():
    source = "".join(file.read_text() for file in Path(clined.__file__).parent.rglob("*.py"))
    assert set(re.findall(r'read_table\(\s*[\w.]+,\s*"(\w+)"', source)) == set(tables.TABLES)
    assert set(KINDS) == set(inventory.LISTS)


@pytest.mark.parametrize("saving", SAVINGS.values())
def test_an_edit_keeps_comments(path, saving):
    write(path, saving(FILE))
    tables.assign(path, ("run", "retries"), "6")
    assert path.read_text().strip() == FILE.replace("5", "6").strip()


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("run.max_cost", "2.5", 2.5),
        ("run.model", "4", "4"),
        ("run.system_prompt", "true story", "true story"),
        ("run.system_prompt", '"Quoted" and é\nmore', '"Quoted" and é\nmore'),
        ("run.extensions", '["rules"]', ["rules"]),
        ("run.tool_policies.*.autoApprove", "false", False),
        ('models."qwen2.5".context_window', "32000", 32000),
    ],
)
def test_a_value_gets_the_type_of_its_setting(path, key, text, value):
    tables.assign(path, parts := tables.parse_key(key), text)
    assert dict(tables.leaves(tables.read(path).unwrap(), ()))[parts] == value
    assert tables.dotted(parts) == key


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("run.retries", "-1"),
        ("run.retries.more", "1"),
        ("run.retry", "1"),
        ("run.cwd", "/"),
        ("run.memory", "lots"),
        ("run.provider", "nobody"),
        ("run.tool_policies.editor.auto_approve", "false"),
        ("hubs.max_spokes", "1"),
    ],
)
def test_a_bad_edit_changes_nothing(path, key, text):
    with pytest.raises(UsageError):
        tables.assign(path, tables.parse_key(key), text)
    assert path.read_text() == FILE


def test_settings_are_shown_with_their_origin_and_without_secrets(world):
    stored = {"model": "claude-stored", "headers": {"X-Auth": "header-secret"}}
    world.write_settings(
        "providers.json", json.dumps({"providers": {"anthropic": {"settings": stored}}})
    )
    world.run("config", "set", "run.max_cost", "5")
    world.run("config", "set", "notify.chat.url", "slack://webhook-secret")
    rows = world.json("config", env={"CLINE_HUB_TOKEN": "token-secret"})
    shown = {row["key"]: (row["value"], row["source"]) for row in rows}
    assert shown["run.max_cost"] == (5, "clined.toml")
    assert shown["run.retries"] == (3, "default")
    assert shown["run.model"] == ("claude-stored", "providers.json")
    assert shown["run.base_url"] == (world.model.url, "environment")
    assert shown["provider.api_key"] == ("[masked]", "ANTHROPIC_API_KEY")
    assert KEY not in json.dumps(rows) and "-secret" not in json.dumps(rows)


def test_an_unknown_table_is_reported_and_can_be_removed(world):
    world.write_settings("clined.toml", f"{FILE}[hook]\ntimeout = 1\n")
    assert "no table [hook]" in world.run("config", status=2).stderr
    world.run("config", "unset", "hook")
    assert world.run("config", "get", "run.retries").stdout == "5\n"


@pytest.mark.parametrize("text", ["[Run]\nmax_cost = 1\n[run]", "max_cost = 1"])
def test_a_run_does_not_go_without_a_limit_that_is_out_of_place(world, text):
    world.write_settings("clined.toml", text)
    assert "[run]" in world.run("--backend", "local", "go", status=2).stderr


def test_listing_runs_no_code(world):
    write(world.workspace / ".cline/plugins/a.py", "open('gate', 'w')")
    write(world.workspace / ".cline/agents/critic.yml", "---\nname: critic\n---\nCriticise.")
    world.write_settings("cline_mcp_settings.json", servers(m=mock_server("opener")))
    assert [(p["name"], p["note"]) for p in world.json("config", "plugins")] == [
        ("a", "not trusted")
    ]
    assert world.json("config", "agents")[0]["path"].endswith("critic.yml")
    assert "read_files" in world.run("config", "tools").stdout
    assert not (world.workspace / "gate").exists()


def test_names_and_choices_in_another_letter_case_count_and_can_be_edited(world):
    clean = '[run]\nmode = "plan"\nmax_turns = 7\n[run.command_permissions]\ndeny = ["rm *"]\n'
    world.write_settings("clined.toml", clean)
    expected = world.json("config")
    world.write_settings("clined.toml", clean.upper().replace("RM", "rm"))
    assert world.json("config") == expected

    world.run("config", "set", "run.max_turns", "8")
    world.run("config", "set", "Run.Retries", "1")
    world.run("config", "unset", "run.command_permissions")
    assert world.paths.config.read_text().split() == [
        *("[RUN]", "MODE", "=", '"PLAN"', "MAX_TURNS", "=", "8", "retries", "=", "1")
    ]
    session = world.json(*world.scripted(say("done")), "--backend", "local", "do it")["sessionId"]
    [created] = world.events(session, "session.created")
    assert (created.spec.mode, created.spec.max_turns, created.spec.retries) == ("plan", 8, 1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("clined.toml", '[run]\nprovider = "Script"'),
        ("providers.json", '{"lastUsedProvider": "SCRIPT"}'),
    ],
)
def test_a_providers_id_matches_in_any_letter_case(world, name, text):
    *_, script = world.scripted(say("done"))
    world.paths.providers.unlink()
    world.write_settings(name, text)
    assert world.json("-m", script, "--backend", "local", "do it")["text"] == "done"
    checks = world.json("doctor", status=None)["checks"]
    assert {c["state"] for c in checks if c["check"] in ("settings", "key")} == {"ok"}


def test_a_bad_value_is_reported_with_its_line(world):
    world.write_settings("clined.toml", '[run]\n\nmode = "fast"')
    assert "[run], line 3: " in world.run("config", status=2).stderr


def test_of_two_spellings_the_one_that_is_named_is_removed(world):
    world.write_settings("clined.toml", '[run]\nmode = "plan"\nMode = "yolo"\n[Run]\nretries = 1\n')
    world.run("config", "unset", "Run")
    world.run("config", "unset", "run.Mode")
    assert world.paths.config.read_text().split() == ["[run]", "mode", "=", '"plan"']
    assert world.run("config", "get", "Run.Mode").stdout == "plan\n"
