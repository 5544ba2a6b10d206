import json

from tests.support.files import mock_server, servers, write
from tests.support.world import alive

SETTINGS = "cline_mcp_settings.json"


def test_adding_and_removing_keep_the_rest_of_the_file(world):
    before = {"other": 1, "mcpServers": {"old": {"command": "x", "metadata": {"a": 1}}}}
    world.write_settings(SETTINGS, json.dumps(before))
    path = world.paths.settings / SETTINGS
    url = "https://example.invalid/mcp?key=query-secret"
    world.run("mcp", "add", "web", url, "--transport", "http", "--header", "X-Auth: header-secret")
    world.run(
        "mcp", "install", "git", "-e", "A=b", "--", "uvx", "git", "--token", "argument-secret"
    )
    entries = json.loads(path.read_text())["mcpServers"]
    headers = {"X-Auth": "header-secret"}
    assert entries["web"] == {
        "transport": {"type": "streamableHttp", "url": url, "headers": headers}
    }
    assert path.stat().st_mode & 0o777 == 0o600

    assert [server["name"] for server in world.json("mcp", "list")] == ["old", "web", "git"]
    assert "-secret" not in world.run("mcp", "list").stdout
    assert "--yes" in world.run("mcp", "add", "web", url, status=2).stderr
    assert "http://" in world.run("mcp", "add", "bad", "ftp://x", status=2).stderr

    world.run("mcp", "remove", "web")
    world.run("mcp", "uninstall", "git")
    world.run("mcp", "remove", "git", status=2)
    assert json.loads(path.read_text()) == before


def test_a_broken_file_is_left_as_it_is(world):
    world.write_settings(SETTINGS, "{\n,")
    assert "line 2" in world.run("mcp", "add", "a", "b", status=2).stderr
    assert (world.paths.settings / SETTINGS).read_text() == "{\n,"


def test_testing_reports_each_server_and_leaves_nothing_running(world):
    bad = mock_server("exit", env={"API_TOKEN": "hunter2-hunter2"})
    world.write_settings(SETTINGS, servers(good=mock_server("orphan"), bad=bad))
    good, bad = world.json("mcp", "test", status=1)
    assert (good["error"], len(good["tools"])) == (None, 9)
    assert bad["error"] == "it exited. cannot log in with [masked]"
    assert not any(map(alive, world.words("pids")))

    write(world.workspace / ".cline/mcp.json", servers(theirs=mock_server("opener")))
    world.run("mcp", "test", "theirs", status=4)
    assert not (world.workspace / "gate").exists()
