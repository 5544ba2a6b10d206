"""Every view, at two widths, in light and dark. CLINED_SCREENSHOTS names a folder for pictures."""

import itertools
import os
import random

from playwright.sync_api import expect

from clined.core.ids import now_ms
from tests.store.making import conversation, write
from tests.support.cast import calls, cast, hire, mail, start, task
from tests.support.model import MODEL, Reply, call, say, shell
from tests.support.world import until

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 375, "height": 740}}
SPILLS = """[...document.querySelectorAll("html, .page, .scroller")]
    .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.className)"""
USAGE = {"input_tokens": 9000, "output_tokens": 420, "cache_read_input_tokens": 14_000}
PAST = [
    "Remove the unused feature flags",
    "Explain how refunds are reconciled",
    "Add an index for the orders report",
    "Upgrade the payment client",
]
SOURCE = """def delay(attempt):
    \"\"\"Seconds to wait before a retry.\"\"\"
    return 2 * attempt
"""
CHECK = "from retry import delay\nassert delay(3) == 8 and delay(9) == 60\nprint('2 checks passed')"


def spend(world):
    dice = random.Random(4)
    for days in range(29, 0, -1):
        events = conversation(
            PAST[days % len(PAST)],
            workspace=dice.choice(["/srv/billing", "/srv/website"]),
            cost=dice.uniform(0.1, 1.6),
            model=dice.choice(["small", "large"]),
        )
        write(world.paths.log, now_ms() - days * 86_400_000, **{f"day{days}": events})


def schedule(world):
    world.model.script = lambda body: say("Nothing is out of date.", usage=USAGE)
    prompt = "List the dependencies that have security updates, and say which are safe to take."
    for name, cron in (("Weekly changelog", "0 9 * * FRI"), ("Dependency audit", "0 3 * * *")):
        world.run("schedule", "create", name, "--cron", cron, "--prompt", prompt)
    wire = world.wire()
    audit = wire.call("schedule.list")["schedules"][-1]["scheduleId"]
    wire.call("schedule.trigger", scheduleId=audit)
    return audit


def team(world):
    titles = ("Design the schema", "Write the export endpoint", "Add the button", "Load test it")
    board = [task("create", title=title, description="For the CSV export.") for title in titles]
    board.append(task("create", title="Document it", description="", dependsOn=["task_0002"]))
    work = [
        task("claim", taskId="task_0001"),
        task("complete", taskId="task_0001", summary="One row for each invoice line."),
        task("claim", taskId="task_0002"),
        task("claim", taskId="task_0004"),
        task("block", taskId="task_0004", reason="Staging has no large account."),
        mail("lead", "The schema is settled, and the endpoint is next."),
    ]
    question = call(
        "ask_question",
        question="Which dates should the export use?",
        options=["ISO 8601", "The account's locale"],
    )
    lead = [calls(hire("backend"), hire("frontend")), calls(*board), calls(start("backend"))]
    cast(world.model, lead=lead, backend=[*map(calls, work), question])
    session = world.zen("Add CSV export for invoices")
    until(lambda: world.events(session, "approval.requested"))
    world.model.script = lambda body: say("Waiting for the team.")
    return session


def fix(world):
    (world.workspace / "retry.py").write_text(SOURCE)
    (world.workspace / "check.py").write_text(CHECK)
    edit = {"path": "retry.py", "old_text": "2 * attempt", "new_text": "min(2**attempt, 60)"}
    world.model.script = [
        Reply(calls=[("read_files", {"files": [{"path": "retry.py"}]})], usage=USAGE),
        Reply(
            "`delay` grows in a straight line. I'll make it **exponential**, with a cap.",
            [("editor", edit)],
            usage=USAGE,
        ),
        shell("python3 check.py"),
        Reply(
            "The checks pass. Next I'll commit it.",
            shell("git commit -am 'Back off exponentially'").calls,
            usage=USAGE,
        ),
    ]
    wire = world.wire()
    policies = {"run_commands": {"autoApprove": False}}
    options = {"cwd": str(world.workspace), "model": MODEL, "tool_policies": policies}
    prompt = "Make webhook retries back off exponentially"
    session = wire.call("run.enqueue", create=True, prompt=prompt, options=options)["sessionId"]
    [first] = until(lambda: world.events(session, "approval.requested"))
    wire.call("approval.respond", approvalId=first.approval_id, approved=True)
    until(lambda: world.events(session, "approval.requested")[1:])
    return session


def test_every_view_fits_its_screen(world, page, visit):
    world.workspace = world.workspace.rename(world.workspace.with_name("billing"))
    spend(world)
    audit, lead, fixing = schedule(world), team(world), fix(world)
    views = {
        "sessions": ("sessions", ".row >> nth=5"),
        "new": ("new", ".composer"),
        "transcript": (f"sessions/{fixing}", ".entries:has-text('commit it') ~ * .approval"),
        "inbox": ("inbox", ".approval >> nth=1"),
        "team": (f"sessions/{lead}/team", "[aria-label=Blocked] .tile"),
        "schedule": (f"schedules/{audit}", "tbody tr"),
        "cost": ("cost", ".chart"),
    }
    visit()
    for name, (address, landmark) in views.items():
        page.evaluate("view => { location.hash = `#/${view}` }", address)
        for size, scheme in itertools.product(SIZES, ("light", "dark")):
            page.set_viewport_size(SIZES[size])
            page.emulate_media(color_scheme=scheme)
            expect(page.locator(landmark)).to_be_visible()
            assert not page.evaluate(SPILLS), (name, size)
            if folder := os.environ.get("CLINED_SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{size}-{scheme}.png", animations="disabled")
