from hypothesis import given
from hypothesis import strategies as st

from clined.connectors import posts
from clined.core.events.run import ApprovalRequested, ApprovalResolved


@given(st.text("ab \n😀é", max_size=200), st.integers(2, 40))
def test_parts_fit_and_lose_nothing_but_blanks(text, limit):
    parts = posts.split(text, limit)
    assert all(part.strip() and posts.units(part) <= limit for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


def test_a_cut_falls_after_a_line_rather_than_a_word():
    assert posts.split("one two three\nfour five six", 20) == ["one two three\n", "four five six"]


def _asking(text):
    request = ApprovalRequested("a", "c", "editor", {"new_text": text}, 1)
    return posts.asking(request, 7, "The agent", 3000)


def test_a_request_is_shown_whole_with_room_for_its_outcome():
    *first, last = shown = _asking("😀" * 5000)
    assert "".join(post.text for post in shown).count("😀") == 5000
    assert not any(post.buttons for post in first)
    assert last.buttons == (("Approve", "7:yes"), ("Deny", "7:no"))
    outcome = posts.outcome(ApprovalResolved("a", True, "😀" * 500))
    assert all(posts.units(f"{post.text}\n\n{outcome}") <= 3000 for post in shown)


def test_a_request_too_long_to_show_can_only_be_denied():
    assert [post.buttons for post in _asking("x" * 100_000)] == [(), (("Deny", "7:no"),)]
