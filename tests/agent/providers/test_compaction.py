import json

import pytest

from clined.core import context
from tests.support.model import Failure, Reply, say
from tests.support.talk import echo

WINDOW = 8000
TASK = "Count the llamas."


@pytest.fixture
def provider():
    return "anthropic"


def work(talk, turns, size, summary=None):
    """A model with a small window that reports its usage, and makes `turns` calls."""
    steps = iter(range(turns))

    def answer(body):
        usage = {"input_tokens": len(json.dumps(body)) // 4}
        if not body.get("tools"):
            return summary or say("Seven llamas so far.", usage=usage)
        if (step := next(steps, None)) is None:
            return say("done", usage=usage)
        calls = [("echo", {"text": f"{step:03} ", "times": size // 4})]
        return Reply("", calls, thinking=f"Step {step}.", usage=usage)

    talk.model.window_bytes, talk.model.script = WINDOW * 4, answer


def summaries(talk):
    return [request for request in talk.model.requests if not request.get("tools")]


@pytest.mark.parametrize("mode", ["agentic", "basic"])
def test_a_known_window_is_never_overrun(talk, mode):
    talk.declare(f"context_window = {WINDOW}")
    work(talk, 30, 3000)

    ended = talk.run(TASK, compaction=mode)

    assert (ended.text, talk.of("turn.failed")) == ("done", [])
    assert 3 <= len(talk.of("context.compacted")) <= 8
    opening = talk.blocks("text")[0]["text"]
    assert TASK in opening
    assert ("Seven llamas" in opening) == (mode == "agentic") == bool(summaries(talk))
    assert talk.model.results()[-1] == "029 " * 750
    assert len(talk.journal.transcript.messages) == 62


def test_a_summary_is_charged_not_streamed_and_builds_on_the_last(talk):
    talk.declare(f"context_window = {WINDOW}")
    work(talk, 20, 3000)

    ended = talk.run(TASK)

    charges = talk.of("usage.charged")
    assert len(charges) == len(summaries(talk)) > 1
    assert ended.usage.input == sum(e.usage.input for e in charges + talk.of("model.replied"))
    assert "".join(event.text for event in talk.of("text.streamed")) == "done"
    assert "Seven llamas" in str(summaries(talk)[1])
    assert "cache_control" not in str(summaries(talk))


@pytest.mark.parametrize("declared", [WINDOW, 1_000_000])
def test_a_megabyte_of_output_is_clipped_for_the_model_far_more_than_in_the_log(talk, declared):
    talk.declare(f"context_window = {declared}")
    work(talk, 3, 1_000_000)

    assert talk.run(TASK).text == "done"
    assert "bytes left out" in talk.model.results()[-1]
    assert [len(event.output) > 200_000 for event in talk.of("tool.finished")] == [True] * 3
    if declared == WINDOW:
        assert max(len(json.dumps(request)) for request in talk.model.requests) < WINDOW * 4


@pytest.mark.parametrize("provider", ["openai-compatible"])
def test_an_unknown_window_is_found_by_overflowing_it(talk):
    work(talk, 30, 3000)

    assert talk.run(TASK).text == "done"
    assert len(talk.of("turn.failed")) == len(talk.of("context.compacted")) > 0


def test_a_later_run_sees_the_same_shortened_context(talk):
    talk.declare(f"context_window = {WINDOW}")
    work(talk, 10, 3000)
    talk.run(TASK)
    before, compactions = talk.blocks("text")[0], talk.of("context.compacted")

    talk.run("And now?")

    assert talk.blocks("text")[0] == before
    assert talk.of("context.compacted") == compactions != []


def test_thinking_from_before_a_compaction_is_not_sent_after_it(talk):
    talk.declare(f"context_window = {WINDOW}")
    work(talk, 10, 3000)
    talk.run(TASK)

    after = talk.model.requests.index(summaries(talk)[0]) + 1
    assert talk.blocks("tool_use", after) and not talk.blocks("thinking", after)
    assert len(talk.blocks("thinking", after + 1)) == 1


@pytest.mark.parametrize("summary", [Failure(400, "no"), say(""), say("No.", stop="refusal")])
def test_a_digest_stands_in_for_a_summary_that_fails(talk, summary):
    talk.declare(f"context_window = {WINDOW}")
    work(talk, 12, 3000, summary)

    assert talk.run(TASK).text == "done"
    assert "[call] echo" in talk.of("context.compacted")[0].summary


def test_a_summary_that_meets_a_busy_server_is_waited_for(talk):
    talk.declare(f"context_window = {WINDOW}")
    work(talk, 12, 3000, Failure(529))

    assert "Gave up at attempt 3" in talk.run(TASK, max_attempts=3).text
    assert len(summaries(talk)) == 3


def test_with_compaction_off_an_overflow_ends_the_run_and_names_the_cure(talk):
    talk.declare(f"context_window = {WINDOW}")
    work(talk, 12, 3000)

    ended = talk.run(TASK, compaction="off")

    assert (ended.reason, talk.of("context.compacted")) == ("error", [])
    assert "--compaction basic" in ended.text
    assert talk.run("Go on.", compaction="basic").text == "done"


def test_a_prompt_that_cannot_fit_is_refused_not_clipped(talk):
    talk.declare(f"context_window = {WINDOW}")
    work(talk, 0, 0)

    assert "shorter prompt" in talk.run("word " * 20_000).text
    assert len(talk.model.requests) == 1
    assert talk.run("Never mind.").text == "done"


def test_a_server_that_finds_everything_too_long_is_given_up(talk):
    talk.model.first = [echo("x", 50_000)]
    talk.model.script = lambda body: Failure(400, "prompt is too long")

    assert "cannot be shortened" in talk.run().text
    assert len(talk.model.requests) < 20


def test_the_size_is_the_reported_usage_and_an_estimate_of_only_what_is_new(talk, monkeypatch):
    looked_at, estimate = [], context.estimate
    monkeypatch.setattr(context, "estimate", lambda ms: looked_at.extend(ms) or estimate(ms))
    talk.declare(f"context_window = {WINDOW}")
    talk.model.script = [*(echo(f"{n}", 3000) for n in range(20)), say("done")]  # 100 tokens each

    assert talk.run().text == "done"
    assert (talk.of("context.compacted"), len(looked_at)) == ([], 21)


def test_the_providers_count_is_believed_over_the_estimate(talk):
    talk.declare(f"context_window = {WINDOW}")
    talk.model.first = [echo(f"{n}", 900) for n in range(6)] + [say("done")]
    talk.model.first[-2].usage = {"input_tokens": WINDOW}  # most of it thinking that is not shown

    assert talk.run(compaction="basic").text == "done"
    assert len(talk.of("context.compacted")) == 1
