import pytest

from clined.core.errors import ConfigError
from clined.core.spec import RunSpec
from clined.host import mcp_settings, settings
from clined.host.paths import Paths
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
        ('[hooks]\ntimeout = 1\n[run]\ntimeout = "soon"\n', 3),
        ("[run]\nretries = 1\ncommand_permissions = {alow = []}\n", 3),
    ],
)
def test_a_bad_value_is_named_with_its_line_or_its_tables(tmp_path, text, line):
    paths = Paths(tmp_path, environment={})
    write(paths.config, text)
    with pytest.raises(ConfigError, match=rf"clined.toml, \[run\], line {line}: "):
        settings.run_defaults(paths)


def test_a_bad_mcp_entry_is_named_with_its_line():
    text = servers(good=mock_server(), bad={"command": "x", "timeout": "long"})
    with pytest.raises(ConfigError, match="line 12: Expected `float`"):
        mcp_settings.parse({"command": "x", "timeout": "long"}, "file", text, "bad")
