from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from clined.core.context import View, clip, cut, digest, estimate, shortened, tokens_in
from clined.core.fork import forked
from clined.core.messages import Image, Message, Text, ToolResult, ToolUse
from clined.core.transcript import Transcript, paired

texts = st.builds(str.__mul__, st.sampled_from(["a", "é", "世界"]), st.integers(1, 4000))
exchanges = st.lists(st.tuples(texts, st.lists(texts, max_size=3)), min_size=1, max_size=12)


def transcript_of(exchanges):
    transcript = Transcript("s")
    transcript.messages.append(Message("user", (Text("the task"),)))
    for turn, (said, outputs) in enumerate(exchanges):
        calls = [ToolUse(f"{turn}.{n}", "t", {"in": [text]}) for n, text in enumerate(outputs)]
        results = [ToolResult(call.id, "t", call.input["in"][0]) for call in calls]
        transcript.messages.append(Message("assistant", (Text(said), *calls)))
        transcript.messages.append(Message("user", tuple(results) or (Text("go on"),)))
    return transcript


@given(exchanges, st.integers(600, 20_000))
def test_a_cut_fits_and_parts_no_call_from_its_result(exchanges, tokens):
    transcript = transcript_of(exchanges)

    view = shortened(transcript.messages, cut(transcript, tokens))

    assert 0 < estimate(view) <= tokens
    assert paired(view) == view


@given(exchanges, st.integers(150, 20_000))
def test_a_digest_fits_and_keeps_the_task(exchanges, tokens):
    text = digest(transcript_of(exchanges).messages, tokens)

    assert tokens_in(text) <= tokens
    assert text.startswith("[user] the task")


def test_images_that_do_not_fit_are_said_to_be_left_out():
    transcript = transcript_of([("look", ["seen"])])
    [result] = transcript.messages.pop().blocks
    pictures = structs.replace(result, images=(Image("image/png", "AAAA"),) * 5)
    transcript.messages.append(Message("user", (pictures,)))

    [result] = shortened(transcript.messages, cut(transcript, 5000))[-1].blocks

    assert (len(result.images), result.text) == (2, "seen\n[images left out]")


def test_a_fork_sees_what_its_origin_saw():
    origin, fork = transcript_of([("a", ["x" * 9000])] * 3), Transcript("fork")
    origin.compaction = structs.replace(cut(origin, 600), summary="So far.")
    origin.messages.append(Message("assistant", (Text("later"),)))
    for event in forked(origin, 1, "client", None):
        fork.apply(event, 1)
    views = View(origin), View(fork)
    for view in views:
        view.update()

    assert views[0].messages == views[1].messages
    assert (len(views[1].messages), views[1].tokens < 700) == (4, True)


def test_a_clip_keeps_both_ends():
    assert clip("a" * 500 + "z" * 500, 50) == "aaaaa\n[... 990 bytes left out ...]\nzzzzz"
