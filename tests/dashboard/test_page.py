import os
import re
import signal
import threading

import pytest
from playwright.sync_api import expect

from clined.core.events import run as ev
from clined.core.events.session import MessageAdded
from clined.core.messages import Message, Text, ToolResult, ToolUse
from tests.store.making import conversation, opening, reply, write
from tests.support.model import Reply, call, say, shell
from tests.support.world import until

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_link_signs_in_once_and_leaves_nothing_in_the_address_or_a_cookie(world, page, browser):
    link = world.json("dashboard")["url"]
    page.goto(link)
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    assert page.url == link.partition("#")[0]
    assert not page.context.cookies()
    page.reload()
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    with browser.new_context() as other:
        (stranger := other.new_page()).goto(link)
        expect(stranger.get_by_text("This link was used already")).to_be_visible()
    button(page, "Settings").click()
    button(page, "Sign out").click()
    expect(page.get_by_text("This browser is not signed in.")).to_be_visible()
    page.goto(world.json("dashboard")["url"])
    expect(page.get_by_text("No sessions yet")).to_be_visible()


def test_a_run_is_started_approved_steered_and_found_by_keyboard_alone(world, page, visit):
    (world.workspace / "a.txt").write_text("one\ntwo\n")
    edit = call("editor", path="a.txt", old_text="two", new_text="three")
    world.model.script = [edit, say("**All** done, zebra")]
    visit("inbox")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    keys = page.keyboard
    keys.type("nchange the file")
    for key in (*["Tab"] * 4, "Space", "Control+Enter"):
        keys.press(key)
    expect(page.locator(".approval .added")).to_have_text("+three")
    expect(page).to_have_title("(1) clined")
    keys.type("mand be brief")
    keys.press("Control+Enter")
    expect(page.locator(".queue")).to_contain_text("Steeringand be brief")
    keys.press("Escape")
    keys.type("gi")
    expect(page.locator(".approval .source")).to_have_text("change the file")
    for key in (*["Tab"] * 4, "Enter"):
        keys.press(key)
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    keys.type("/zebra")
    expect(page.locator(".row p")).to_contain_text("done, zebra")
    for key in ("Escape", "j", "Enter"):
        keys.press(key)
    expect(page.locator(".found strong")).to_have_text("All")
    expect(page.locator(".tool .removed")).to_have_text("2-two")
    expect(page.locator(".user")).to_have_text(["change the file", "and be brief"])
    assert world.words("a.txt") == ["one", "three"]


def test_a_question_a_denial_the_queue_and_stop(world, page, visit):
    question = call("ask_question", question="Which?", options=["left", "right"])
    world.model.script = [question, shell("touch made"), shell("touch made")]
    visit(f"sessions/{(session := world.zen('--auto-approve', 'false', 'go'))}")
    button(page, "right").click()
    page.get_by_label("Reason, if you deny it").press_sequentially("not that")
    button(page, "Deny").click()
    expect(page.locator(".tool .output")).to_contain_text(["right", "not that"])
    expect(page.locator(".tool .badge")).to_have_text("Denied")
    page.get_by_label("Message the agent").fill("afterwards")
    button(page, "Queue").click()
    button(page, "Remove").click()
    expect(page.locator(".queue")).to_be_empty()
    present = world.wire().call("session.get", session)["session"]["participants"]
    assert [who["clientId"].partition("_")[0] for who in present] == ["dashboard"]
    button(page, "Stop").click()
    expect(page.locator(".ending")).to_contain_text("Aborted")
    assert [event.reason for event in world.events(session, "run.ended")] == ["aborted"]
    assert not (world.workspace / "made").exists()


def test_a_prompt_that_is_refused_stays_in_its_box(page, visit):
    visit("new")
    page.get_by_label("Describe the task").fill("a long thought")
    page.get_by_label("Folder").fill("/no/such/folder")
    button(page, "Start run").click()
    expect(page.get_by_role("alert")).to_contain_text("is not a directory")
    page.get_by_role("link", name="Cost").click()
    page.go_back()
    expect(page.get_by_label("Describe the task")).to_have_value("a long thought")


@pytest.mark.parametrize("fault", ["restart", "kill"])
def test_a_stream_goes_on_through_a_new_hub_with_no_gap_or_repeat(world, page, visit, fault):
    count = "for n in $(seq {}); do echo $n; sleep 0.02; done"
    wait = "until [ -e {} ]; do sleep 0.02; done"
    steps = [count.format("1 5"), wait.format("a"), count.format("6 60"), wait.format("b")]
    gate = threading.Event()
    world.model.script = [
        shell("; ".join(steps)),
        Reply("Half and half", pieces=["Half", " and half"], gate=gate),
    ]
    visit(f"sessions/{world.zen('count')}")
    output = page.locator(".tool .output")
    expect(output).to_have_text("1 2 3 4 5")
    first = world.record()
    (world.workspace / "a").touch()
    if fault == "restart":
        world.run("hub", "restart")
    else:
        os.kill(first["pid"], signal.SIGKILL)
    expect(output).to_have_text(" ".join(map(str, range(1, 61))))
    (world.workspace / "b").touch()
    expect(page.locator(".prose")).to_have_text(["Half"])
    assert world.record()["hubId"] != first["hubId"]
    page.reload()
    expect(page.locator(".prose")).to_have_text(["Half"])
    gate.set()
    expect(page.locator(".ending")).to_contain_text("Completed")
    expect(page.locator(".prose")).to_have_text(["Half and half"])
    expect(page.locator(".row")).to_contain_text("Completed")


def test_a_prompt_sent_while_the_hub_is_away_runs_once_when_it_is_back(world, page, visit):
    world.model.script = [say("here")]
    visit("new")
    expect(page.get_by_label("Folder")).to_have_value(str(world.workspace))
    world.run("hub", "stop")
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    page.get_by_label("Describe the task").fill("hello")
    button(page, "Start run").dblclick()
    world.run("hub", "start")
    expect(page.locator(".ending")).to_contain_text("Completed")
    expect(page.get_by_text("Reconnecting")).to_be_hidden()
    assert len(world.model.requests) == 1


def turns(numbers):
    for n in numbers:
        use = ToolUse(f"call{n}", "run_commands", {"commands": [f"echo {n}"]})
        yield from (ev.TurnStarted(n), reply(Text(f"step{n}."), use))
        yield ev.ToolStarted(use.id, use.name, use.input)
        yield from (ev.ToolFinished(use.id, use.name, str(n)), ev.TurnEnded(n, 1))


def steps_shown(page):
    shown = [int(text[4:-1]) for text in page.locator(".prose").all_text_contents()]
    assert shown == list(range(shown[0], shown[-1] + 1))
    return shown


def test_a_long_session_is_loaded_and_drawn_a_part_at_a_time(world, page, visit):
    end = ev.RunEnded("run", "completed", "")
    write(world.paths.log, long=[*opening(), *turns(range(1, 5001)), end])
    sizes = []
    page.on("websocket", lambda ws: ws.on("framereceived", lambda text: sizes.append(len(text))))
    visit("sessions/long")
    expect(page.get_by_text("step5000.")).to_be_in_viewport()
    assert sum(sizes) < 100_000
    for _ in range(8):
        top = page.get_by_text(f"step{(first := steps_shown(page)[0])}.")
        button(page, "Show earlier").click()
        expect(page.get_by_text(f"step{first - 1}.")).to_be_attached()
        expect(top).to_be_in_viewport()
    shown = steps_shown(page)
    assert len(shown) <= 201 and shown[-1] < 5000
    button(page, "Show later").click()
    expect(page.get_by_text(f"step{shown[-1] + 1}.")).to_be_attached()
    assert len(steps_shown(page)) <= 201
    page.get_by_label("Search sessions").fill("step2500")
    page.locator(".row", has_text="step2500").click()
    expect(page.locator(".found")).to_have_text("step2500.")
    expect(page.locator(".found")).to_be_in_viewport()
    button(page, "Latest").click()
    expect(page.get_by_text("step5000.")).to_be_in_viewport()

    write(world.paths.log, long=[reply(Text(f"step{n}.")) for n in range(5001, 8001)])
    expect(page.get_by_text("step8000.")).to_be_in_viewport()
    assert len(steps_shown(page)) <= 1000


def test_foreign_text_stays_text(world, page, visit):
    links = "[a](javascript:alert(1)) ![b](https://example.invalid/b.png)"
    odd = [
        ToolUse(str(n), name, {"commands": 7, "files": [None], "path": {}})
        for n, name in enumerate(("run_commands", "read_files", "editor", MARKUP))
    ]
    events = conversation(MARKUP, f"{MARKUP} {links}", MARKUP, MARKUP)
    events[-1:-1] = [
        ev.ToolFinished(use.id, use.name, [None], MARKUP, input=use.input) for use in odd
    ]
    write(world.paths.log, marked=events)
    visit("sessions/marked")
    for place in (".row strong", ".heading h1", ".user", ".command", ".output >> nth=0", ".prose"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator(".tool")).to_have_count(5)
    expect(page.locator("main :is(img, script)")).to_have_count(0)
    expect(page.locator(".prose a")).to_have_attribute("href", re.compile("^https:"))

    world.model.script = [shell("echo safe\u202e\r; touch made")]
    world.zen("--auto-approve", "false", "go")
    page.get_by_role("link", name="Inbox").click()
    expect(page.locator(".command")).to_have_text(r"echo safe\u{202e}\u{d}; touch made")


MARKDOWN = """## Plan
1. Read `a_b * c`
   - *then* **act**
2. See [the docs](https://example.invalid/x)

| File | Lines |
|---|--:|
| a.py | 12 |

> quoted

```python
# no **heading**
```
"""


def test_markdown_and_a_history_that_began_elsewhere_are_drawn(world, page, visit):
    history = [
        Message("user", (Text("plan it"),)),
        Message(
            "assistant", (Text(MARKDOWN), ToolUse("call", "run_commands", {"commands": ["ls"]}))
        ),
        Message("user", (ToolResult("call", "run_commands", "a.py"),)),
        Message("assistant", (Text("**a [b *c `" * 20_000),)),
    ]
    write(world.paths.log, old=[opening()[0], *map(MessageAdded, history)])
    visit("sessions/old")
    drawn = {
        "h3": ["Plan"],
        "ol > li code": ["a_b * c"],
        "ol ul :is(em, strong)": ["then", "act"],
        "a": ["the docs"],
        "td": ["a.py", "12"],
        "blockquote": ["quoted"],
        "pre": ["# no **heading**"],
    }
    for selector, texts in drawn.items():
        expect(page.locator(".prose").first.locator(selector)).to_have_text(texts)
    expect(page.locator(".user")).to_have_text(["plan it"])
    expect(page.locator(".tool .output")).to_have_text("a.py")
    expect(page.locator(".prose")).to_have_count(2)


def test_a_schedule_is_run_and_paused_and_its_cost_is_shown(world, page, visit):
    world.model.script = [say("nothing new", usage={"input_tokens": 100_000})]
    world.run("schedule", "create", "Nightly", "--cron", "0 3 1 1 *", "--prompt", "look")
    visit("schedules")
    page.get_by_role("link", name="Nightly").click()
    button(page, "Run now").click()
    expect(page.locator("tbody tr")).to_contain_text("Success")
    button(page, "Pause").click()
    expect(button(page, "Resume")).to_be_visible()
    page.locator("tbody a").click()
    expect(page.locator(".prose")).to_have_text("nothing new")
    page.get_by_role("link", name="Cost").click()
    spent = f"${until(lambda: world.json('usage')['total']['totalCost']):.2f}"
    expect(page.get_by_role("row", name="Nightly")).to_contain_text(spent)
    page.get_by_label("7 days").check()
    expect(page.locator(".bar")).to_have_count(7)
    expect(page.get_by_role("img", name=spent)).to_have_count(1)


def test_a_session_that_is_deleted_leaves_the_page(world, page, visit):
    write(world.paths.log, doomed=conversation(answer="a secret"))
    visit("sessions/doomed")
    expect(page.get_by_text("a secret")).to_be_visible()
    world.wire().call("session.delete", "doomed")
    expect(page.get_by_text("There is no such session")).to_be_visible()
    expect(page.get_by_text("No sessions yet")).to_be_visible()
