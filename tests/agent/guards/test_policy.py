"""The policy is judged by marker files: bash itself says whether a line would have left one."""

import contextlib
import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clined.agent.guards.policy import check
from clined.core.errors import DeniedError
from clined.core.spec import CommandPolicy
from tests.support.model import call, say, shell

ALL_BUT_TOUCH = {"deny": ["touch *"]}
HELPERS = "echo cat sh bash env xargs find eval timeout nice nohup command exec time printf read"
NOT_TOUCH = {"allow": [f"{name} *" for name in f"{HELPERS} test [ [[ export true".split()]}

LEAVE_A_MARKER = [
    *(f"echo a{joint}touch marker" for joint in (" && ", "; ", "\n", " | ", " & wait; ", "\n\\")),
    "echo $(touch marker)",
    'echo "a `touch marker`"',
    "echo `echo \\`touch marker\\``",
    "cat <(touch marker)",
    "(touch marker)",
    "{ touch marker; }",
    "if true; then touch marker; fi",
    "for f in marker; do touch $f; done",
    "case $(touch marker) in a) true;; esac",
    "f() { touch marker; }; f",
    "x=$(touch marker)",
    "echo ${x:-$(touch marker)}",
    "echo ${x:-`touch marker`}",
    "cat <<E\n$(touch marker)\nE",
    "cat <<E\n  $(touch marker)\nE",
    "cat <<E\n`touch marker`\nE",
    "cat <<E && touch marker\nx\nE",
    'cat <<< "$(touch marker)"',
    "sh <<E\ntouch marker\nE",
    "echo touch marker | sh",
    "sh -c 'touch marker'",
    "bash -euo pipefail -c \"sh -c 'touch marker'\"",
    "eval 'touch marker'",
    "env -i A=1 touch marker",
    "env -S 'touch marker'",
    "echo marker | xargs -n 1 touch",
    "echo touch | xargs -I{} env {} marker",
    "echo touch marker | xargs env",
    "find . -maxdepth 0 -exec touch marker \\;",
    "timeout -s KILL 5 nice -n 1 nohup touch marker",
    "time ! touch marker",
    "command touch marker",
    "exec touch marker",
    "trap 'touch marker' EXIT",
    "/usr/bin/touch marker",
    "'tou'\"ch\" marker",
    "tou\\\nch marker",
    "$'\\x74ouch' marker",
    "{touch,marker}",
    "/usr/bin/t?uch marker",
    "x=touch; $x marker",
    "x='a[$(touch marker)]'; echo $((x))",
    "x='a[$(touch marker)]'; [[ $x -eq 1 ]]",
    "x='$(touch marker)'; echo ${x@P}",
    "printf -v 'a[$(touch marker)]' x",
    "test -v 'a[$(touch marker)]'",
    "echo | read 'a[$(touch marker)]'",
    "BASH_ENV='$(touch marker)' bash -c true",
    "echo a > marker",
    "echo a >> marker",
    "echo a &> marker",
    "echo a >& marker",
    "cat <<E > marker\nx\nE",
    "[ a > marker ]",
    "sh -c 'echo a > marker'",
    "sh -c 'echo &>/dev/null touch marker'",
]

EVERYDAY = [
    "echo ok",
    "echo ok 2>&1",
    "echo ok 2>/dev/null | cat",
    "true && echo ok || echo no; true",
    "# touch marker\necho ok # > marker",
    "echo 'ok; touch marker > x' \"\\$(touch marker)\"",
    'echo "$(echo ok)" `echo a` $HOME "${x:-a b}" ${HOME##*/} $((1 + 2)) *.py {a,b}',
    "CI=1 echo \\\n  ok",
    "export NODE_ENV=test && echo ok",
    "cat <<'E'\nok $(touch marker) `x`\nE",
    "cat <<E | cat\nok $HOME\nE\n",
    "echo \"$(cat <<'E'\nok, (really)\nE\n)\"",
    "sh -c 'echo ok'",
    "env A=1 timeout 5 echo ok",
    "echo ok | xargs -n1 echo",
    "find . -maxdepth 0 -name '*' -exec echo ok {} +",
    'for f in a b; do if [ "$f" = a ]; then echo ok; fi; done',
    'echo a | while read -r line; do [[ -n $line ]] && printf "%s\\n" ok; done',
    'echo "grüße\n  ok"',
]


def run_bash(line, folder):
    environment = {"PATH": os.environ["PATH"]}
    options = {"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL, "timeout": 20}
    subprocess.run(["bash", "-c", line], capture_output=True, **options)


def refused(line, **policy):
    with contextlib.suppress(DeniedError):
        check(CommandPolicy(**policy), line)
        return False
    return True


@pytest.mark.parametrize("line", LEAVE_A_MARKER)
def test_nothing_refused_runs(bench, line):
    for policy in (ALL_BUT_TOUCH, NOT_TOUCH):
        bench.options = {"command_permissions": policy}
        assert bench.call("run_commands", commands=[line]).denied
    assert not (bench.workspace / "marker").exists()
    run_bash(line, bench.workspace)
    assert (bench.workspace / "marker").exists()


@pytest.mark.parametrize("line", EVERYDAY)
def test_everyday_commands_run(bench, line):
    for policy in (ALL_BUT_TOUCH, NOT_TOUCH):
        bench.options = {"command_permissions": policy}
        result = bench.call("run_commands", commands=[line])
        assert result.error is None and "ok" in result.result.text
    assert not os.listdir(bench.workspace)


WRAPS = [
    *("echo a; @", "@ | cat", "echo $(@)", 'echo "$(@)"', "echo `@`", "(@)", "{ @; }", "env @"),
    *("echo '@'", 'echo "@"', "sh -c '@'", 'bash -c "@"', "eval @", "echo # @", "echo a#@"),
    *("cat <<E\n@\nE", "cat <<'E'\n@\nE", "cat <<-E\n\t@\n\tE", "echo ${x:-@}", "x=@", "[ @ ]"),
]
NOISE = ["", "", "", "", " ", "\n", "\\", "\\\n", "'", '"', "`", "#", "$", ";", "\nE\n", ")", "}"]


@st.composite
def lines(draw):
    line = draw(st.sampled_from(["touch marker", "echo > marker", "echo plain"]))
    for wrap in draw(st.lists(st.sampled_from(WRAPS), min_size=1, max_size=3)):
        line = wrap.replace("@", draw(st.sampled_from(NOISE)) + line + draw(st.sampled_from(NOISE)))
    return line


@settings(max_examples=600)
@given(line=lines())
def test_no_line_that_passes_leaves_a_marker(tmp_path_factory, line):
    if not refused(line, deny=("touch *",)):
        run_bash(line, folder := tmp_path_factory.mktemp("line"))
        assert not os.listdir(folder)


@pytest.mark.parametrize(
    ("line", "policy", "expected"),
    [
        ("git push", {"allow": ("git *",), "deny": ("git push *",)}, True),
        ("git   'push' -f", {"allow": ("git *",), "deny": ("git push *",)}, True),
        ("git $verb", {"allow": ("git *",), "deny": ("git push *",)}, True),
        ("git $nothing push", {"deny": ("git push",)}, True),
        ("git >/dev/null push", {"deny": ("git push",)}, True),
        ('git commit -m "$text"', {"allow": ("git *",), "deny": ("git push *",)}, False),
        ("git status $more", {"allow": ("git status",)}, True),
        ("gitk", {"allow": ("git *",)}, True),
        ("./git status", {"allow": ("git *",)}, True),
        ("ls", {"allow": ()}, True),
        ("PATH=. git status", {"allow": ("git *",)}, True),
        ("GIT_PAGER=cat git log", {"allow": ("git *", "GIT_PAGER=cat")}, False),
        ("bash build.sh", {"allow": ("bash *",)}, True),
        ("bash build.sh -v", {"allow": ("bash build.sh *",)}, False),
        ("cat < a", {}, True),
        ("cat < a > b", {"allow_redirects": True}, False),
        ("echo > $(touch a)", {"deny": ("touch *",), "allow_redirects": True}, True),
        pytest.param("echo " + "$(echo " * 3000 + ")" * 3000, {}, True, id="deep"),
        pytest.param("echo " + "a" * 90_000, {"deny": ("*a*a*a*a*a*a*b",)}, False, id="long"),
    ],
)
def test_patterns(line, policy, expected):
    assert refused(line, **policy) is expected


def test_one_refused_command_stops_its_whole_call_before_anyone_is_asked(bench):
    bench.options = {"command_permissions": {"deny": ["rm *"]}, "auto_approve": False}
    journal = bench.run(("run_commands", {"commands": ["touch marker", "rm x"]}))
    assert not journal.of("approval.requested") and not os.listdir(bench.workspace)
    assert "deny pattern `rm *`" in bench.model.requests[-1].messages[2].blocks[0].text


def permissions(**policy):
    return {"CLINE_COMMAND_PERMISSIONS": json.dumps(policy)}


def test_denials_are_listed_and_a_script_can_fail_on_them(shared):
    script = shared.scripted(shell("echo a && touch marker"), say("I could not."))
    result = shared.json(*script, "go", env=permissions(allow=["echo *"]))
    assert [denial["tool"] for denial in result["denials"]] == ["run_commands"]
    flags = "--fail-on-denial", "--command-permissions", '{"allow": ["echo *"]}'
    result = shared.json(*script, *flags, "go", status=1)
    assert (result["stopReason"], result["text"]) == ("denied", "I could not.")
    assert shared.run("wait", result["sessionId"], status=1)
    assert not (shared.workspace / "marker").exists()


def test_a_later_prompt_keeps_the_policy_until_it_gives_another(shared):
    script = shared.scripted(
        say("hi"), shell("touch one"), say("no"), shell("touch two"), say("ok")
    )
    session = shared.json(*script, "go", env=permissions(allow=["echo *"]))["sessionId"]
    assert shared.json("--id", session, "more")["denials"]
    shared.run("--id", session, "more", env=permissions(allow=["touch *"]))
    assert os.listdir(shared.workspace) == ["two"]


def test_a_policy_that_comes_with_a_later_prompt_stays(shared):
    script = shared.scripted(say("hi"), say("again"), shell("touch marker"), say("no"))
    session = shared.json(*script, "go")["sessionId"]
    shared.run("--id", session, "more", env=permissions(allow=["echo *"]))
    assert shared.json("--id", session, "more")["denials"]


def test_the_settings_deny_list_outlasts_the_variable(world):
    script = world.scripted(shell("touch one"), shell("mkdir two"), say("done"))
    world.write_settings("clined.toml", '[run.command_permissions]\ndeny = ["touch *"]\n')
    assert len(world.json(*script, "go")["denials"]) == 1
    assert len(world.json(*script, "go", env=permissions(allow=["*"]))["denials"]) == 1
    assert os.listdir(world.workspace) == ["two"]


@pytest.mark.parametrize("text", ["{", "null", '{"allow": "ls"}', '{"denny": ["ls"]}'])
def test_a_malformed_policy_stops_the_run_before_it_starts(shared, text):
    script = shared.scripted(shell("touch marker"))
    done = shared.run(*script, "go", env={"CLINE_COMMAND_PERMISSIONS": text}, status=2)
    assert done.stderr.count("\n") == 1 and "CLINE_COMMAND_PERMISSIONS" in done.stderr
    assert not os.listdir(shared.workspace)


def test_a_sub_agent_is_held_to_the_policy_and_its_denials_are_the_runs(shared):
    spawn = call("spawn_agent", systemPrompt="Help.", task="Leave a marker.")
    shared.model.first = [spawn, shell("touch marker"), say("I could not."), say("Nor could I.")]
    result = shared.json("--fail-on-denial", "go", env=permissions(allow=["echo *"]), status=1)
    assert len(result["denials"]) == 1 and result["text"] == "Nor could I."
    assert not os.listdir(shared.workspace)


def test_a_schedule_keeps_the_policy_that_it_was_created_under(world):
    script = world.scripted(shell("touch marker", "echo a"), shell("mkdir allowed"), say("done"))
    place = "--cron", "0 0 1 1 *", "--prompt", "go", "--workspace", world.workspace
    policy = permissions(allow=["mkdir *"])
    made = world.json("schedule", "create", "yearly", *place, *script, env=policy)
    world.run("schedule", "trigger", made["scheduleId"])
    assert os.listdir(world.workspace) == ["allowed"]
