"""Back-off and prices, which are the same for every provider."""

import pytest

from clined.agent.providers import catalog
from clined.core.errors import ConfigError
from clined.core.spec import RunSpec
from tests.support.model import Failure, say
from tests.support.talk import echo


@pytest.fixture
def provider():
    return "openai-compatible"


def test_a_quota_that_never_returns_is_waited_for_in_the_open_and_given_up(talk):
    talk.model.script = lambda body: Failure(429, "quota exhausted")

    ended = talk.run()

    assert (ended.reason, len(talk.model.requests)) == ("error", 16)
    assert "quota exhausted" in ended.text and "--max-attempts" in ended.text
    assert 3000 < sum(talk.waits) < 4500
    assert [f"attempt {n} of 16" in e.error for n, e in enumerate(talk.of("turn.failed"), 2)] == [
        True
    ] * 15


def test_a_reply_resets_the_count_of_attempts(talk):
    talk.model.first = [Failure(500), echo("a"), Failure(500), say("done")]

    assert talk.run(max_attempts=2).text == "done"


@pytest.mark.parametrize("seconds", ["86400", "inf"])
def test_a_wait_of_many_hours_is_not_begun(talk, seconds):
    talk.model.first = [Failure(429, headers={"retry-after": seconds})]

    assert "over six hours" in talk.run().text
    assert talk.waits == []


def test_a_server_that_is_down_is_named(talk):
    talk.model.close()

    assert f"Cannot connect to {talk.model.url.split('/')[2]}" in talk.run(max_attempts=2).text


def test_empty_replies_end_in_the_mistake_limit(talk):
    talk.model.script = lambda body: say("")

    assert (talk.run().reason, len(talk.model.requests)) == ("mistake_limit", 3)


def test_an_unknown_price_is_not_taken_for_nothing(talk):
    assert talk.run(model="gpt-4o").usage.unpriced  # the name says nothing of this server's prices


def test_a_limit_on_cost_is_refused_without_a_price(talk):
    ended = talk.run(max_cost=1)
    assert (ended.reason, '[models."local-model"]' in ended.text) == ("misconfigured", True)
    talk.paths.config.write_text("[budget]\ndaily_cost = 5")
    assert "daily cost limit" in talk.run().text
    assert talk.model.requests == []


def test_a_declared_price_lets_the_limit_hold(talk):
    talk.declare("price = { input = 1000, output = 5000, cache_read = 100 }")
    again = echo("a")
    again.usage = {"cache_read_input_tokens": 1000}
    talk.model.script = lambda body: again

    ended = talk.run(max_cost=0.5)

    assert (ended.reason, ended.turns, ended.usage.cost) == ("max_cost", 2, 0.6)


def test_a_limit_on_cost_is_not_kept_up_in_pretence_when_no_usage_is_reported(talk):
    talk.declare("price = { input = 1, output = 1 }")
    talk.model.script = [echo("a"), say("done")]
    talk.model.script[0].usage = {"input_tokens": 0}

    ended = talk.run(max_cost=1)

    assert (ended.reason, "no token counts" in ended.text) == ("misconfigured", True)


@pytest.mark.parametrize("provider", ["anthropic"])
def test_cut_streams_count_towards_the_limit(talk):
    talk.model.script = lambda body: say("x", cut=True, usage={"input_tokens": 100_000})

    assert (talk.run(max_cost=0.5).reason, len(talk.model.requests)) == ("max_cost", 2)


def test_the_window_comes_from_the_nearest_setting(talk):
    spec = RunSpec(provider="openai-compatible", model="gpt-4o")
    windows = [catalog.describe(talk.paths, spec).context_window]
    for stored in (-1, 9000):
        talk.store(**{"openai-compatible": {"contextWindow": stored}})
        windows.append(catalog.describe(talk.paths, spec).context_window)
    talk.paths.config.write_text("[models.gpt-4o]\ncontext_window = 4000")
    windows.append(catalog.describe(talk.paths, spec).context_window)

    assert windows == [128_000, 128_000, 9000, 4000]


def test_a_misspelt_setting_is_named(talk):
    talk.declare("context = 4000")

    with pytest.raises(ConfigError, match="unknown field `context`"):
        talk.run()
