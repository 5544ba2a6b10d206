import json

import pytest

from clined.core.providers import split_model
from clined.core.spec import RunSpec, Secrets
from clined.host.resolve import resolve_secrets


def stored(world):
    return json.loads(world.paths.providers.read_text())


def test_a_key_from_a_pipe_is_stored_privately_and_used(world):
    result = world.run("auth", "-b", world.model.url, input="sk-ant-stored-key\n")
    world.run("--backend", "local", "say hi", env={"ANTHROPIC_API_KEY": None})

    assert world.model.keys == ["sk-ant-stored-key"]
    assert world.paths.providers.stat().st_mode & 0o777 == 0o600
    assert "sk-ant" not in result.stdout + result.stderr


def test_the_rest_of_the_file_is_kept(world):
    own = {"settings": {"provider": "openrouter", "apiKey": "old", "reasoning": {"effort": "low"}}}
    world.write_settings(
        "providers.json", json.dumps({"modes": {}, "providers": {"openrouter": own}})
    )

    world.run("auth", "openrouter", "-m", "anthropic/claude-sonnet-4.6")

    document = stored(world)
    assert (document["modes"], document["lastUsedProvider"]) == ({}, "openrouter")
    assert document["providers"]["openrouter"]["settings"] == own["settings"] | {
        "model": "anthropic/claude-sonnet-4.6"
    }


def test_a_local_server_needs_no_key(world):
    assert world.json("auth", "-m", "ollama/qwen3:8b")["provider"] == "ollama"
    assert stored(world)["providers"]["ollama"]["settings"] == {
        "provider": "ollama",
        "model": "qwen3:8b",
    }


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["anthropic"], "-k"),
        (["ollama"], "-m"),
        (["nobody"], "one of anthropic"),
        (["lmstudio", "-m", "x", "-b", "localhost:1234"], "http://"),
    ],
)
def test_what_cannot_work_is_not_saved(world, arguments, cure):
    [line] = world.run("auth", *arguments, status=2).stderr.splitlines()

    assert cure in line
    assert not world.paths.providers.exists()


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ((None, "anthropic/x"), ("anthropic", "x")),
        (("openrouter", "anthropic/x"), ("openrouter", "anthropic/x")),
        ((None, "openrouter/anthropic/x"), ("openrouter", "anthropic/x")),
        (("openrouter", "openrouter/auto"), ("openrouter", "openrouter/auto")),
        ((None, "openai/gpt-oss-20b"), (None, "openai/gpt-oss-20b")),
        (("openai", "x"), ("openai-compatible", "x")),
    ],
)
def test_a_model_may_name_its_provider(given, meant):
    assert split_model(*given) == meant


def test_openais_key_goes_only_to_the_server_that_it_was_set_for(world):
    def key(url, **variables):
        given = Secrets(environment={"OPENAI_API_KEY": "sk-mine"} | variables)
        spec = RunSpec(provider="openai-compatible", base_url=url)
        return resolve_secrets(world.paths, spec, given).api_key

    other = "https://other.example/v1"
    assert (key(None), key(other), key(other, OPENAI_BASE_URL=other)) == (
        "sk-mine",
        None,
        "sk-mine",
    )
