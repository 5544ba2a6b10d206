"""What every provider must do."""

import threading

import pytest

from clined.agent.extension import Extension, Outcome, Tool
from clined.core.messages import Image, text_of
from tests.support.model import KEY, Failure, Reply, call, say
from tests.support.talk import echo

pytestmark = pytest.mark.parametrize(
    "provider", ["anthropic", "bedrock", "vertex", "openai-native"]
)


def said(talk):
    return [text_of(m.blocks) for m in talk.journal.transcript.messages if m.role == "assistant"]


def test_text_is_passed_on_before_the_reply_ends(talk, monkeypatch):
    gate, heard = threading.Event(), []

    def write(journal, events):
        journal.events += events
        if events[-1].kind == "text.streamed" and events[-1].text not in heard:
            heard.append(events[-1].text)
            gate.set()

    monkeypatch.setattr(type(talk.journal), "_write", write)
    talk.model.script = [say("", pieces=["Grüße, ", "世界\u2028"], gate=gate)]

    assert talk.run().text == "Grüße, 世界\u2028"
    assert heard == ["Grüße, ", "世界\u2028"]


def test_several_calls_and_the_thinking_before_them_go_back(talk):
    calls = [("echo", {"text": "a"}), ("echo", {"text": "b"})]
    talk.model.script = [Reply("Both.", calls, thinking="Hmm, two."), say("done")]

    assert talk.run().reason == "completed"
    assert talk.model.results() == ["a", "b"]
    assert [block["thinking"] for block in talk.blocks("thinking")] == ["Hmm, two."]
    assert "".join(event.text for event in talk.of("reasoning.streamed")) == "Hmm, two."


def test_an_image_from_a_tool_reaches_the_model(talk):
    class Camera(Extension):
        def tools(self):
            shot = Outcome("taken", images=(Image("image/png", "cGljdHVyZQ=="),))
            return [Tool("look", "Looks.", {"type": "object"}, lambda *_: shot)]

    talk.extensions = [Camera]
    talk.model.script = [call("look"), say("seen")]

    assert talk.run().text == "seen"
    assert "cGljdHVyZQ==" in str(talk.model.requests[-1])


def test_usage_and_cost_count_cached_tokens_at_their_own_rate(talk, provider):
    talk.model.script = [say("hi", usage={"cache_read_input_tokens": 1000})]
    fresh, cached, out = (2.5, 1.25, 10) if provider == "openai-native" else (3, 0.3, 15)

    usage = talk.run().usage

    assert (usage.input, usage.cache_read, usage.output) == (1100, 1000, 20)
    assert usage.cost == pytest.approx((100 * fresh + 1000 * cached + 20 * out) / 1e6)


def test_a_call_cut_off_by_the_token_limit_is_not_made(talk):
    calls = [("echo", {"text": "whole"}), ("echo", {"text": "par"})]
    talk.model.script = [Reply("", calls, stop="max_tokens"), say("done")]

    assert talk.run().text == "done"
    assert talk.model.results() == ["whole"]


def test_a_refusal_ends_the_run_and_its_calls_are_not_made(talk):
    talk.model.script = [Reply("No", [("echo", {"text": "x"})], stop="refusal")]

    ended = talk.run()

    assert (ended.reason, talk.of("tool.started")) == ("error", [])
    assert "declined" in ended.text


def test_an_empty_reply_is_no_answer(talk):
    talk.model.first = [say(""), say(" \n", thinking="Only thought.")]

    assert talk.run().text == "done"


def test_a_cut_stream_is_asked_for_again_and_said_once(talk):
    talk.model.first = [say("do", cut=True)]

    assert talk.run().reason == "completed"
    assert said(talk) == ["done"]
    assert talk.model.requests[0] == talk.model.requests[1]


def test_a_stream_that_stalls_is_asked_for_again_and_said_once(talk):
    gate = threading.Event()
    talk.model.first = [say("done", gate=gate)]

    assert talk.run(stall_timeout=0.3).reason == "completed"
    gate.set()
    assert said(talk) == ["done"]
    assert "sent nothing for 0.3 s" in talk.of("turn.failed")[0].error


def test_a_server_that_stalls_before_its_headers_is_asked_again(talk):
    gate = threading.Event()
    talk.model.script = lambda body: (talk.model.requests[1:] or gate.wait(60)) and say("done")

    assert talk.run(stall_timeout=0.3).text == "done"
    gate.set()
    assert "sent nothing" in talk.of("turn.failed")[0].error


def test_passing_faults_are_waited_out(talk):
    talk.model.first = [Failure(500), Failure(529), Failure(429, headers={"retry-after": 90})]

    assert talk.run().text == "done"
    assert 0.5 <= talk.waits[0] < 1 <= talk.waits[1] < talk.waits[2] == 90


def test_a_bad_key_fails_at_once(talk):
    talk.key = "wrong-key-123"

    ended = talk.run()

    assert (ended.reason, len(talk.model.keys)) == ("error", 1)
    assert "401" in ended.text and "clined auth" in ended.text


def test_a_key_that_an_error_quotes_is_masked(talk):
    talk.model.first = [Failure(503, f"busy, {KEY}"), Failure(403, f"no, {KEY}")]

    assert talk.run().text == "The provider answered 403: no, [masked]."
    assert KEY not in str(talk.journal.events)


def test_an_overflow_is_mended_by_compaction(talk):
    talk.model.window_bytes = 20_000
    talk.model.first = [echo("x", 30_000)]
    talk.model.script = lambda body: say("done")

    assert talk.run().text == "done"
    assert "left out" in talk.model.results()[0]


def test_a_session_moves_to_other_providers(talk):
    talk.model.script = [Reply("", [("echo", {"text": "a"})], thinking="Mine."), say("one")]
    talk.run()
    for other in ("openai-compatible", "anthropic"):
        talk.use(other)
        talk.model.first = [Reply("", [("echo", {"text": other})], thinking=other), say("on")]
        assert talk.run("again").text == "on"

    assert talk.model.results() == ["a", "openai-compatible", "anthropic"]
    assert "openai-compatible" not in [block["thinking"] for block in talk.blocks("thinking")]
