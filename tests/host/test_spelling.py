import json

import pytest

from clined.agent.providers.catalog import Declared
from clined.agent.stored_secrets import stored_secrets
from clined.core.errors import ConfigError
from clined.core.providers import split_model
from clined.core.spec import RunSpec
from clined.host import mcp_settings, settings
from clined.host.paths import Paths
from clined.host.permissions import parse_policy
from clined.host.spelling import respelled
from tests.support.files import mock_server, servers, write


def test_only_the_names_that_clined_defines_are_respelled():
    given = {"Thinking": "HIGH", "Model": "GPT", "Tool_Policies": {"My_Tool": {"ENABLED": False}}}
    assert respelled(given, RunSpec) == {
        "thinking": "high",
        "model": "GPT",
        "tool_policies": {"My_Tool": {"enabled": False}},
    }


@pytest.mark.parametrize("keys", [("deny", "Deny"), ("Deny", "deny"), ("Deny", "DENY")])
def test_a_key_in_two_spellings_is_refused_not_dropped(tmp_path, keys):
    paths = Paths(tmp_path, environment={})
    write(paths.config, "[run.command_permissions]\n" + "".join(f'{k} = ["a"]\n' for k in keys))
    with pytest.raises(ConfigError, match="unknown field `D"):
        settings.run_defaults(paths)


def test_a_key_is_found_in_another_letter_case(tmp_path):
    paths = Paths(tmp_path, environment={})
    write(paths.providers, '{"Providers": {"Anthropic": {"Settings": {"APIKey": "k"}}}}')
    assert settings.read_providers(paths).of("anthropic").api_key == "k"
    settings.save_provider(paths, "anthropic", {"model": "m"})
    stored = settings.read_providers(paths).of("anthropic")
    assert (stored.api_key, stored.model) == ("k", "m")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('# mode\n[run]\n\nmode = "fast"\n', 4),
        ('[hooks]\ntimeout = 1\n[run]\ntimeout = "soon"\n', 4),
        ("[run]\nretries = 1\ncommand_permissions = {alow = []}\n", 3),
    ],
)
def test_a_bad_value_is_named_with_its_line(tmp_path, text, line):
    paths = Paths(tmp_path, environment={})
    write(paths.config, text)
    with pytest.raises(ConfigError, match=rf"clined.toml, \[run\], line {line}: "):
        settings.run_defaults(paths)


def test_a_bad_mcp_entry_is_named_with_its_line():
    text = servers(good=mock_server(timeout=5), bad={"command": "x", "timeout": "long"})
    with pytest.raises(ConfigError, match="line 13: Expected `float`"):
        mcp_settings.parse({"command": "x", "timeout": "long"}, "file", text, "bad")


@pytest.mark.parametrize("fault", ["max_tokens = 'x'", "max_tokn = 1", "price.input = -1"])
@pytest.mark.parametrize("place", range(3))
def test_the_line_is_that_of_the_entry_at_fault(tmp_path, fault, place):
    paths = Paths(tmp_path, environment={})
    bodies = [fault if number == place else "max_tokens = 1" for number in range(3)]
    write(paths.config, "".join(f'[models."m-{n}.1"]\n{body}\n' for n, body in enumerate(bodies)))
    with pytest.raises(ConfigError, match=rf"\[models\], line {2 * place + 2}: "):
        settings.read_table(paths, "models", dict[str, Declared])


@pytest.mark.parametrize(("other", "own"), [("gpt-5.4", "gpt-5"), ("llama3:8b", "llama3")])
def test_an_entry_is_not_taken_for_one_whose_name_begins_alike(tmp_path, other, own):
    paths = Paths(tmp_path, environment={})
    write(paths.config, f'[models."{other}"]\nmax_tokens = 1\n[models.{own}]\nmax_tokens = "x"\n')
    with pytest.raises(ConfigError, match="line 4: "):
        settings.read_table(paths, "models", dict[str, Declared])


def test_the_line_is_found_through_entries_within_entries(tmp_path):
    paths = Paths(tmp_path, environment={})
    headers = {"ollama": {"A": "1", "B": "2"}, "litellm": {"A": "1", "B": 2}}
    entries = {name: {"settings": {"headers": own}} for name, own in headers.items()}
    write(paths.providers, text := json.dumps({"providers": entries}, indent=1))
    line = [line.strip() for line in text.splitlines()].index('"B": 2') + 1
    with pytest.raises(ConfigError, match=f"line {line}: Expected `str`"):
        settings.read_providers(paths)


def test_no_line_is_named_where_it_could_be_another_items():
    text = '[{"max_tokens": 1},\n {"max_tokens": "x"}]'
    with pytest.raises(ConfigError, match=r"^file: Expected `int"):
        settings.parsed(json.loads(text), list[Declared], "file", text)


@pytest.mark.parametrize("key", ["$.price", "a`$.b`"])
def test_an_unknown_key_that_looks_like_a_path_is_refused_like_any_other(key):
    with pytest.raises(ConfigError, match="unknown field"):
        settings.parsed({key: 1}, Declared, "file")


def test_an_address_is_masked_however_its_key_is_spelled(tmp_path):
    paths = Paths(tmp_path, environment={})
    write(paths.config, '[Notify.me]\nURL = "json://localhost/secret-path"')
    assert "json://localhost/secret-path" in stored_secrets(paths)


def test_a_policy_and_a_models_prefix_match_in_any_letter_case():
    assert parse_policy('{"Deny": ["rm *"]}', "it").deny == ("rm *",)
    assert split_model(None, "Anthropic/Claude-X") == ("anthropic", "Claude-X")
    assert split_model("openrouter", "Qwen/Qwen3") == ("openrouter", "Qwen/Qwen3")
