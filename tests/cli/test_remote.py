import contextlib
import os
import shutil
import subprocess

import pytest

from clined.core.errors import UsageError
from clined.sdk.remote import endpoint
from tests.support.model import say, shell
from tests.support.repository import repository
from tests.support.world import Home, World, until


@pytest.fixture
def laptop(tmp_path, model):
    """A user on another machine, with no hub and none of the hub's files."""
    with (
        contextlib.closing(Home()) as home,
        contextlib.closing(World(home, tmp_path, model)) as world,
    ):
        yield world
        assert not world.paths.home.exists()


def admit(hub, laptop):
    made = hub.json("hub", "token", "create", f"laptop-{laptop.paths.key}")
    laptop.environment["CLINE_HUB_TOKEN"] = made["token"]
    return made["remoteUrl"] or hub.record()["url"]


def test_a_remote_run_takes_nothing_from_the_clients_machine(shared, laptop):
    remote = "--remote", admit(shared, laptop)
    flags = shared.scripted(shell("echo ${SECRET_SAUCE-unset} $(umask) $PWD >seen"), say("done"))
    assert "-c" in laptop.run(*remote, *flags, "look around", status=2).stderr
    result = laptop.json(
        *remote, *flags, "-c", shared.workspace, "look", env={"SECRET_SAUCE": "x"}, umask=0o077
    )
    assert shared.words("seen") == ["unset", "0022", str(shared.workspace)]
    assert shared.events(result["sessionId"], "session.created")[0].spec.path is None


def test_a_remote_run_from_a_terminal_looks_at_no_local_file(shared, laptop):
    flags = "--remote", admit(shared, laptop), *shared.scripted(say("done")), "-c", shared.workspace
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        assert laptop.run(*flags, "do it", stderr=terminal).stdout == "done\n"
    for local in (["--trust"], ["--hooks-dir", "hooks"]):
        assert "remote" in laptop.run(*flags, *local, "do it", status=2).stderr


def test_the_client_commands_work_remotely(shared, laptop):
    laptop.environment |= {
        "CLINE_HUB_ADDRESS": admit(shared, laptop),
        "CLINE_SESSION_BACKEND_MODE": "remote",
    }
    flags = shared.scripted(shell("echo ran >seen"), say("one"), say("two"))
    session = laptop.zen(*flags, "-c", shared.workspace, "--auto-approve", "false", "go")
    laptop.run("wait", session, status=4)
    assert session in laptop.run("ps").stdout
    laptop.run("send", session, "again")
    laptop.run("approve", session)
    assert laptop.json("attach", session)["text"] == "two"
    assert laptop.json("hub", "status")["hubId"] == shared.record()["hubId"]
    assert shared.words("seen") == ["ran"]
    for command in (
        ["history", "export", session],
        ["fork", session],
        ["usage"],
        ["schedule", "list"],
    ):
        assert laptop.run(*command).stdout


@pytest.mark.parametrize("command", [("hub", "stop"), ("backup", "copy"), ("hub", "logs")])
def test_a_command_on_local_files_refuses_to_be_remote(shared, command):
    assert "that machine" in shared.run("--remote", "localhost:1", *command, status=2).stderr


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("localhost:7", "ws://localhost:7/hub"),
        (" http://[::1]:7/ ", "ws://[::1]:7/hub"),
        ("build.example:7", "wss://build.example:7/hub"),
        ("HTTPS://build.example/agents/hub", "wss://build.example/agents/hub"),
    ],
)
def test_an_address_is_completed(given, url):
    assert endpoint(given) == url


@pytest.mark.parametrize(
    "given",
    [
        "ws://build.example",
        "wss://a:b@build.example",
        "wss://h/?authToken=x",
        "h:port",
        "ftp://h",
        "[",
    ],
)
def test_an_unsafe_or_malformed_address_is_refused(given):
    with pytest.raises(UsageError):
        endpoint(given)


def test_an_empty_address_does_not_mean_this_machine(shared):
    assert "needs an address" in shared.run("--remote", "", "ps", status=2).stderr


def test_a_client_whose_token_is_revoked_stops_following(shared, laptop):
    remote = "--remote", admit(shared, laptop)
    session = shared.zen(*shared.scripted(shell("sleep 600")), "wait here")
    follower = laptop.spawn(*remote, "--json", "attach", session)
    follower.stdout.readline()
    shared.run("hub", "token", "revoke", f"laptop-{laptop.paths.key}")
    assert "revoked" in follower.communicate()[1] and follower.returncode == 1
    shared.run("abort", session)


def test_listening_for_others_needs_a_certificate(world):
    world.write_settings("clined.toml", '[remote]\nhost = "127.0.0.1"\n')
    assert "certificate" in world.run("hub", "start", status=1).stderr


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_client_over_tls_checks_the_certificate_and_resumes_by_itself(world, laptop):
    flags = world.scripted(shell("touch began; until [ -e go ]; do sleep 0.02; done"), say("done"))
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=hub "
        "-addext subjectAltName=IP:127.0.0.1 -keyout hub.key -out hub.crt",
        shell=True,
        cwd=world.paths.settings,
        check=True,
        capture_output=True,
    )
    table = '[remote]\nhost = "127.0.0.1"\ncertificate = "hub.crt"\nkey = "hub.key"\nport = '
    world.write_settings("clined.toml", f"{table}0")
    url = admit(world, laptop)
    world.write_settings("clined.toml", table + url.split(":")[2].removesuffix("/hub"))
    assert "not trusted" in laptop.run("--remote", url, "ps", status=2).stderr
    laptop.environment["SSL_CERT_FILE"] = str(world.paths.settings / "hub.crt")
    wrong = laptop.run("--remote", url, "ps", env={"CLINE_HUB_TOKEN": "wrong"}, status=1)
    assert "refused the token" in wrong.stderr

    run = laptop.spawn("--remote", url, *flags, "-c", world.workspace, "do it")
    until((world.workspace / "began").exists)
    world.run("hub", "restart")
    (world.workspace / "go").touch()
    assert "done" in run.communicate()[0].split()
    assert run.returncode == 0


def test_diff_and_undo_act_on_the_hubs_workspace(shared, laptop):
    remote = "--remote", admit(shared, laptop)
    repository(shared.workspace, {"a": "old\n"})
    script = shared.scripted(shell("printf 'caf\\351\\n' > a"), say("done"))
    session = shared.json(*script, "go")["sessionId"]
    assert b"+caf\xe9\n" in laptop.run(*remote, "diff", session, text=False).stdout
    assert laptop.json(*remote, "undo", session)["files"] == ["a"]
    assert shared.words("a") == ["old"]
