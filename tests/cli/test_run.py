import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.support.model import KEY, Failure, Reply, call, say, shell
from tests.support.world import alive, until

needs_jq = pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")


def prompts(request):
    users = (message for message in request["messages"] if message["role"] == "user")
    return [
        block["text"]
        for message in users
        for block in message["content"]
        if block["type"] == "text"
    ]


def test_a_diff_is_piped_in_and_reviewed(shared):
    (shared.workspace / "a.py").write_text("x = 1\n")
    for step in (["init"], ["add", "."], ["commit", "-m", "start"]):
        shared.git(*step)
    (shared.workspace / "a.py").write_text("x = 2\n")
    shared.model.script = [call("read_files", files=[{"path": "a.py"}]), say("Looks fine.")]
    diff = shared.git("diff")

    lines = shared.lines("--auto-approve", "true", "review these changes", input=diff)

    assert prompts(shared.model.requests[0]) == [f"review these changes\n\n{diff.rstrip()}"]
    assert shared.model.results() == ["1 | x = 2"]
    assert [line.get("say", line["type"]) for line in lines] == [
        "task",
        "tool",
        "text",
        "run_result",
    ]
    assert all(isinstance(line["text"], str) for line in lines)
    assert lines[-1]["usage"]["inputTokens"] == 200
    assert lines[-1]["usage"]["totalCost"] == pytest.approx(200 * 2e-6 + 40 * 10e-6)


@needs_jq
def test_the_published_jq_filters(shared):
    first = Reply("Checking.", [("run_commands", {"commands": ["echo hi"]})], thinking="Hmm.")
    shared.model.script = [first, say("All good.")]
    output = shared.run("--json", "--partial", "check it").stdout

    def jq(program):
        return subprocess.run(
            ["jq", "-r", program], input=output, capture_output=True, text=True
        ).stdout

    assert (
        jq('select(.type=="say" and .say=="text" and .partial==false) | .text')
        == "Checking.\nAll good.\n"
    )
    assert jq('select(.say=="command") | .text') == "echo hi\n"
    assert jq('select(.say=="command_output") | .text') == "hi\n\n"
    assert jq("select(.reasoning != null and .partial==false) | .reasoning") == "Hmm.\n"
    assert jq('select(.type=="run_result") | .text') == "All good.\n"
    assert jq('select(.say=="text" and .partial) | .text').replace("\n", "") == "Checking.All good."


def test_the_events_format(shared):
    shared.model.script = [shell("true"), say("ok")]
    lines = shared.lines("--json-format", "events", "-v", "do it")
    kinds = [line["event"]["type"] if "event" in line else line["type"] for line in lines]
    assert kinds[:6] == [
        "run_start",
        "iteration_start",
        "usage",
        "content_start",
        "content_end",
        "iteration_end",
    ]
    assert kinds[-2:] == ["done", "run_result"]
    assert [
        line["event"]["totalInputTokens"]
        for line in lines
        if line.get("event", {}).get("type") == "usage"
    ] == [100, 200]


def test_a_pipe_gets_the_answer_alone_and_no_control_sequences(shared):
    shared.model.script = [shell("printf '\\033[2Jwiped'"), say("It is \x1b]0;title\x07done.")]
    done = shared.run("do it")
    assert done.stdout == "It is done.\n"
    assert "\x1b" not in done.stderr
    assert "wiped" in done.stderr
    assert "200 tokens in, 40 out, $0.0008" in done.stderr


def test_stdin_alone_is_the_prompt_however_it_was_saved(shared):
    shared.run("--json", input=b"\xef\xbb\xbffix the caf\xe9\r\n", text=False)
    assert prompts(shared.model.requests[0]) == ["fix the caf\ufffd"]


def test_an_idle_stdin_does_not_hang_and_late_input_still_arrives(shared):
    shared.model.script = [shell("touch begun; until [ -e go ]; do sleep 0.02; done"), say("ok")]
    process = shared.spawn("do it", stdin=subprocess.PIPE)
    until((shared.workspace / "begun").exists)
    process.stdin.write("the late part")
    process.stdin.close()
    until(
        lambda: any(
            row["queued"] for row in shared.json("ps") if row["cwd"] == str(shared.workspace)
        )
    )
    (shared.workspace / "go").touch()
    assert process.wait() == 0
    assert "the late part" in prompts(shared.model.requests[-1])[-1]


@pytest.mark.parametrize("piped", [False, True])
def test_a_session_is_continued_headless(shared, piped):
    shared.model.script = [say("one"), say("two")]
    session = shared.json("the first")["sessionId"]
    lines = shared.lines(
        "--id", session[-7:], *([] if piped else ["the second"]), input="the second" * piped
    )
    assert [(line["sessionId"], line["text"]) for line in lines[:2]] == [
        (session, "the second"),
        (session, "two"),
    ]
    assert prompts(shared.model.requests[-1]) == ["the first", "the second"]


def test_key_and_model_are_for_one_run(shared):
    shared.model.script = [say("one"), say("two"), say("three")]
    session = shared.json("-m", "claude-opus-4-6", "-s", "Be brief.", "do it")["sessionId"]
    shared.run(
        "--id", session, "-k", "sk-ant-other-key", "-m", "anthropic/claude-haiku-4-5", "again"
    )
    shared.run("--id", session, "once more")
    assert [r["model"] for r in shared.model.requests] == [
        "claude-opus-4-6",
        "claude-haiku-4-5",
        "claude-opus-4-6",
    ]
    assert shared.model.keys == [KEY, "sk-ant-other-key", KEY]
    assert shared.model.requests[0]["system"][0]["text"].startswith("Be brief.")
    assert not shared.paths.providers.exists()


def test_each_run_has_its_own_clients_directory_and_environment(world):
    script = world.scripted(
        shell('echo "${X-unset} $PWD $(umask) ${ANTHROPIC_API_KEY-none}"'), say("ok")
    )
    (world.workspace / "sub").mkdir()

    def seen(*flags, **options):
        return next(
            line["text"]
            for line in world.lines(*script, *flags, "print", **options)
            if line.get("say") == "command_output"
        )

    assert seen(env={"X": "a"}, umask=0o022) == f"a {world.workspace} 0022 none\n"
    assert seen("-c", "sub", env={"X": "b"}, umask=0o077) == f"b {world.workspace}/sub 0077 none\n"
    assert seen(umask=0o022) == f"unset {world.workspace} 0022 none\n"
    assert all("X" not in process.environ() for process in world.home.processes())


def test_no_secret_is_stored_and_every_file_is_private(world):
    secret = "deploy-0123456789"
    world.model.script = [shell("echo $DEPLOY_TOKEN; sleep 0.2; env"), say("ok")]
    world.run("print it", env={"DEPLOY_TOKEN": secret})
    world.run("hub", "stop")
    assert world.model.results()[0].startswith("[masked]\n")
    for path in [*world.paths.home.rglob("*"), *world.paths.runtime.rglob("*")]:
        assert path.is_symlink() or not path.stat().st_mode & 0o077, path
        content = path.read_bytes() if path.is_file() else b""
        assert secret.encode() not in content, path
        assert KEY.encode() not in content, path
    assert not list(world.workspace.iterdir())


@pytest.mark.parametrize(
    ("script", "flags", "status", "reason"),
    [
        ([Failure(400)], [], 1, "error"),
        ([say("No.", stop="refusal")], [], 1, "error"),
        ([call("submit_and_exit", summary="unsure", verified=False)], ["-y"], 1, "unverified"),
        ([call("submit_and_exit", summary="sure", verified=True)], ["-y"], 0, "completed"),
        ([call("no_such_tool", n=n) for n in range(9)], ["--retries", "2"], 3, "mistake_limit"),
        ([shell(f"echo {n}") for n in range(9)], ["--max-turns", "2"], 3, "max_turns"),
        ([shell(f"echo {n}") for n in range(9)], ["--max-cost", "0.001"], 3, "max_cost"),
        ([shell("true")] * 9, [], 3, "loop"),
        ([shell("sleep 60")], ["-t", "0.5"], 124, "timeout"),
    ],
)
def test_exit_statuses(shared, script, flags, status, reason):
    shared.model.script = script
    assert shared.json(*flags, "do it", status=status)["stopReason"] == reason


@pytest.mark.parametrize("backend", ["hub", "local"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_aborts_the_run_and_its_tools(shared, number, backend):
    script = shared.scripted(shell("setsid sleep 60 & echo $! > pid; wait"))
    process = shared.spawn("--json", "--backend", backend, *script, "do it")
    [pid] = until(lambda: shared.words("pid"))
    process.send_signal(number)
    out, _ = process.communicate()
    assert process.returncode == 128 + number
    assert json.loads(out.splitlines()[-1])["finishReason"] == "aborted"
    assert not alive(pid)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_a_run_outlives_its_terminal(shared, number):
    shared.model.script = [
        shell("touch begun; until [ -e go ]; do sleep 0.02; done"),
        say("finished"),
    ]
    process = shared.spawn("--json", "do it")
    session = json.loads(process.stdout.readline())["sessionId"]
    until((shared.workspace / "begun").exists)
    process.send_signal(number)
    process.wait()
    (shared.workspace / "go").touch()
    assert shared.json("wait", session)["text"] == "finished"


@pytest.mark.parametrize(
    ("arguments", "env", "words"),
    [
        (["do it"], {"ANTHROPIC_API_KEY": None}, ["no API key", "clined auth"]),
        (["--frobnicate", "do it"], {}, ["--frobnicate", "--help"]),
        (["--thinking", "do it"], {}, ["--thinking", "medium"]),
        (["-c", "/no/such/dir", "do it"], {}, ["/no/such/dir", "-c"]),
        (["-P", "nobody", "do it"], {}, ["nobody", "anthropic"]),
        (["-P", "script", "-m", "gone.json", "do it"], {}, ["gone.json", "-m"]),
        (["--id", "zzzzzz", "do it"], {}, ["zzzzzz", "clined history"]),
        (["attach", "zzzzzz"], {}, ["zzzzzz", "clined history"]),
        (["histroy"], {}, ["did you mean `clined history`"]),
        (["status"], {}, ["no command 'status'", "clined -- status"]),
        (["--json"], {}, ["no prompt", "--help"]),
        (["--zen", "--backend", "local", "do it"], {}, ["needs a hub"]),
    ],
)
def test_a_mistake_gets_one_line_with_cause_and_cure(shared, arguments, env, words):
    done = shared.run(*arguments, env=env, status=2)
    [line] = done.stderr.splitlines()
    assert all(word in line for word in words), line
    assert not done.stdout
    assert not shared.model.requests


def test_ci_runs_locally_and_the_session_is_kept(world):
    result = world.json(*world.scripted(shell("true"), say("ok")), "do it", env={"CI": "true"})
    assert not world.home.processes()
    assert [(row["sessionId"], row["status"]) for row in world.json("history")] == [
        (result["sessionId"], "completed")
    ]


def test_the_demo_fixes_its_test(shared):
    lines = shared.lines("demo")
    assert [line["success"] for line in lines if line.get("say") == "command_output"] == [
        False,
        True,
    ]
    assert lines[-1]["finishReason"] == "completed"


def test_the_key_in_a_prompt_reaches_neither_the_log_nor_the_model(shared):
    shared.model.script = [shell("until [ -e go ]; do sleep 0.02; done"), say("done")]
    session = shared.zen("review this", input=f"+ANTHROPIC_API_KEY={KEY}")
    shared.run("send", session, "--steer", f"and {KEY}", env={"ANTHROPIC_API_KEY": None})
    (shared.workspace / "go").touch()
    shared.run("wait", session)
    prompts = [event.text for event in shared.events(session, "prompt.accepted")]
    assert prompts == ["review this\n\n+ANTHROPIC_API_KEY=[masked]", "and [masked]"]
    assert KEY not in str(shared.events(session))


def test_a_directory_whose_name_is_not_utf8_is_refused_as_such(shared):
    (folder := shared.workspace / os.fsdecode(b"caf\xe9")).mkdir()
    assert "is not UTF-8: rename it" in shared.run("do it", cwd=folder, status=2).stderr
