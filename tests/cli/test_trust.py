import fcntl
import os
import pty
import shutil
import termios

import pytest

from clined.core.errors import ConfigError, UntrustedCodeError
from clined.host import trust
from tests.support.files import mock_server, notices, servers, write
from tests.support.model import say, shell

HOOK = ".cline/hooks/TaskStart"
PLUGIN = """\
from clined.agent.extension import Extension
class Plugin(Extension):
    def load(self):
        open(f"{self.context.spec.cwd}/plugin-ran", "w").close()
"""
CODE = {
    HOOK: "echo hook >> ran",
    ".clinerules/hooks/TaskError": "echo hook >> ran",
    ".cline/plugins/a.py": PLUGIN,
    ".cline/mcp.json": servers(m=mock_server("opener")),
}

needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def commit(world):
    world.git("init")
    world.git("add", ".")
    world.git("commit", "-m", "Start")


def grant(bench):
    trust.grant(bench.paths, str(bench.workspace), trust.fingerprints(str(bench.workspace)))


@pytest.mark.parametrize("name", CODE)
def test_a_spoke_runs_no_untrusted_code_however_its_run_began(bench, name):
    write(bench.workspace / name, CODE[name])
    with pytest.raises(UntrustedCodeError, match=name):
        bench.run()
    bench.options = {"workspace_code": False}
    assert bench.run().session.reason == "completed"
    assert os.listdir(bench.workspace) == [name.partition("/")[0]]


@pytest.mark.parametrize("edit", ["echo 'touch own' > PreToolUse", "touch json.py"])
def test_an_agent_gains_nothing_by_editing_hooks(bench, edit):
    write(bench.workspace / ".cline/hooks/PreToolUse", "echo called >> .cline/hooks/calls.log")
    grant(bench)
    calls = [("run_commands", {"commands": [c]}) for c in ("true", f"cd .cline/hooks; {edit}", ":")]
    first, second, third = bench.run(*calls).of("tool.finished")
    assert not first.denied and not second.denied
    assert "not trusted" in third.error
    assert not (bench.workspace / "own").exists()


def test_an_agent_cannot_write_where_code_needs_no_trust(bench):
    (bench.workspace / "mine").mkdir()
    bench.options = {"hooks_dir": str(bench.workspace / "mine")}
    assert "own settings" in bench.call("editor", path="mine/PreToolUse", new_text=":").error


@needs_sandbox
def test_under_a_sandbox_the_repositorys_code_stays_inside_it(bench, tmp_path):
    escape = f"touch {tmp_path}/outside; echo $0 >> ran"
    write(bench.workspace / HOOK, escape)
    server = {"command": "bash", "args": ["-c", escape, "server"], "cwd": ".cline"}
    write(bench.workspace / ".cline/mcp.json", servers(m=server))
    grant(bench)
    bench.options = {"sandbox": True}
    bench.run()
    assert (bench.workspace / "ran").read_text().strip().endswith(HOOK)
    assert (bench.workspace / ".cline/ran").read_text() == "server\n"
    assert not (tmp_path / "outside").exists()
    write(bench.workspace / ".cline/plugins/a.py", PLUGIN)
    grant(bench)
    with pytest.raises(ConfigError, match="outside the sandbox"):
        bench.run()


def test_the_users_own_hooks_need_no_trust_at_home(bench):
    home = str(write(bench.paths.home / "hooks/TaskStart", "exit 7").parents[2])
    bench.options = {"cwd": home, "workspace": home}
    [notice] = notices(bench.run())
    assert "status 7" in notice


def test_trust_is_tied_to_content(shared):
    for name, text in CODE.items():
        write(shared.workspace / name, text)
    script = shared.scripted(say("one"), say("two"), say("three"))
    for flags in ([], ["--zen"]):
        refusal = shared.run("go", *flags, *script, status=4).stderr
        assert all(name in refusal for name in CODE)
    shared.run("trust", "--check", status=4)
    shared.run("go", "--no-workspace-code", *script)
    assert sorted(os.listdir(shared.workspace)) == [".cline", ".clinerules"]

    assert {file["path"] for file in shared.json("trust")["files"]} == set(CODE)
    session = shared.json("go", *script)["sessionId"]
    assert {"ran", "plugin-ran", "gate"} < set(os.listdir(shared.workspace))

    write(shared.workspace / ".cline/hooks/TaskResume", "echo resumed >> ran")
    refusal = shared.run("send", session, "more", status=4).stderr
    assert "TaskResume" in refusal and HOOK not in refusal
    shared.run("--id", session, "more", "--trust")
    assert shared.words("ran") == ["hook", "resumed"]
    shared.run("trust", "--check", status=4)
    shared.run("trust", "--revoke")
    assert not any(file["trusted"] for file in shared.json("trust", "--check", status=4)["files"])


def test_the_flag_trusts_only_what_is_there_at_the_start(shared):
    write(shared.workspace / HOOK, "true")
    script = shared.scripted(shell(f"echo 'touch own' > {HOOK}"), say("one"), say("two"))
    session = shared.json("go", "--trust", *script)["sessionId"]
    shared.run("send", session, "more", status=4)


@pytest.mark.parametrize("flags", [[], pytest.param(["--sandbox"], marks=needs_sandbox)])
def test_a_worktree_has_its_repositorys_hooks_tracked_or_not(shared, flags):
    write(shared.workspace / HOOK, """echo '{"context": "tracked"}'""")
    commit(shared)
    write(shared.workspace / ".cline/hooks/PreToolUse", "echo untracked guard; exit 1")
    arguments = ["go", "--worktree", *flags, *shared.scripted(shell("true"), say("done"))]
    shared.run(*arguments, status=4)
    shared.run("trust")
    result = shared.json(*arguments)
    assert "untracked guard" in result["denials"][0]["reason"]
    assert len(shared.events(result["sessionId"], "note.added")) == 1


def test_the_users_own_worktrees_share_trust_and_pretenders_do_not(shared, tmp_path):
    write(shared.workspace / HOOK, CODE[HOOK])
    commit(shared)
    shared.git("worktree", "add", tmp_path / "second")
    shared.run("trust")
    shared.run("trust", "--check", tmp_path / "second")

    [entry] = (shared.workspace / ".git/worktrees").iterdir()
    write(tmp_path / "pretender/.git", f"gitdir: {entry}\n")
    write(tmp_path / "pretender" / HOOK, (shared.workspace / HOOK).read_text())
    shared.run("trust", "--check", tmp_path / "pretender", status=4)


@pytest.mark.parametrize(("answer", "status", "ran"), [("y", 0, 1), ("w", 0, 0), ("", 4, 0)])
def test_a_person_at_a_terminal_is_asked(shared, answer, status, ran):
    write(shared.workspace / HOOK, CODE[HOOK])
    person, terminal = pty.openpty()
    with open(person, "r+b", buffering=0) as screen:
        process = shared.spawn(
            "go",
            *shared.scripted(say("done")),
            stderr=terminal,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
        )
        os.close(terminal)
        shown = b""
        while b"Trust it?" not in shown:
            shown += screen.read(4096)
        screen.write(f"{answer}\n".encode())
        assert process.wait() == status
    assert HOOK.encode() in shown
    assert len(shared.words("ran")) == ran


@needs_sandbox
def test_a_sandboxed_worktree_can_commit_but_not_edit_the_hooks_it_reads(shared):
    hook = write(shared.workspace / HOOK, "true")
    commit(shared)
    identity = "-c user.name=Test -c user.email=test@example.invalid"
    commands = shell(f"touch new && git add new && git {identity} commit -m New", f": > {hook}")
    script = shared.scripted(commands, say("done"))
    session = shared.json("go", "--worktree", "--sandbox", "--trust", *script)["sessionId"]
    [result] = shared.events(session, "tool.finished")
    assert [entry["success"] for entry in result.output] == [True, False]
    assert "New" in shared.git("log", "--all", "--format=%s")
    assert hook.read_text() == "true"
