import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.files import SAVINGS, mock_server, notices, servers, write
from tests.support.model import Reply, call, say, shell
from tests.support.world import alive, until

SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
HEADERS = {"Authorization": "Bearer open-sesame"}
SETTINGS = "cline_mcp_settings.json"


@pytest.fixture(scope="module")
def address():
    with subprocess.Popen([sys.executable, SERVER, "http"], stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


def configure(bench, **entries):
    write(bench.paths.settings / SETTINGS, servers(**entries))


def offered(bench, request=0):
    return {tool.name: tool for tool in bench.model.requests[request].tools if "__" in tool.name}


def test_all_three_transports_work_in_both_shapes(bench, address):
    configure(
        bench,
        stdio={
            "transport": {"type": "stdio", "command": sys.executable, "args": [SERVER, "stdio"]}
        },
        flat={"type": "streamableHttp", "url": f"{address}/mcp", "headers": HEADERS},
        nested={"transport": {"type": "sse", "url": f"{address}/sse", "headers": HEADERS}},
        guess_http={"url": f"{address}/mcp", "headers": HEADERS},
        guess_sse={"url": f"{address}/sse", "headers": HEADERS},
    )
    names = ("stdio", "flat", "nested", "guess_http", "guess_sse")
    journal = bench.run(*[(f"{name}__add", {"a": 2, "b": n}) for n, name in enumerate(names)])
    assert notices(journal) == []
    assert [result.output for result in journal.of("tool.finished")] == list("23456")


def test_auto_approve_spares_only_its_tools_the_question(bench, address):
    entry = {"type": "streamableHttp", "url": f"{address}/mcp", "headers": HEADERS}
    configure(bench, s=entry | {"disabled": False, "autoApprove": ["read_file"]})
    bench.options = {"auto_approve": False}
    journal = bench.run(("s__read_file", {"path": "a"}), ("s__add", {"a": 1, "b": 1}))
    assert [result.output for result in journal.of("tool.finished")] == ["content of a"]
    assert [request.name for request in journal.of("approval.requested")] == ["s__add"]


def test_plan_mode_offers_only_read_only_and_approved_tools(bench, address):
    configure(bench, s={"url": f"{address}/mcp", "headers": HEADERS, "autoApprove": ["read_file"]})
    bench.options = {"mode": "plan"}
    assert bench.call("s__fail").rejected
    assert set(offered(bench)) == {"s__add", "s__read_file"}


def test_errors_and_images_reach_the_model_as_such(bench, address):
    configure(bench, s={"url": f"{address}/mcp", "headers": HEADERS}, m=mock_server())
    calls = [(name, {}) for name in ("s__fail", "m__refuse", "s__picture")]
    failed, refused, picture = bench.run(*calls).of("tool.finished")
    assert "fail" in failed.error
    assert refused.error == "no such thing"
    assert [image.media_type for image in picture.images] == ["image/png"]
    assert "left out" in picture.output


def test_servers_that_fail_are_reported_and_the_others_work(bench, address):
    configure(
        bench,
        # It starts only once a later one has, so they must be starting side by side.
        slow=mock_server("gated"),
        mute=mock_server("mute", timeout=0.3),
        exits=mock_server("exit", env={"API_TOKEN": "hunter2-hunter2"}),
        missing={"command": "no-such-program"},
        endless=mock_server("endless", "opener"),
        locked={"url": f"{address}/mcp"},
        locked_sse={"type": "sse", "url": f"{address}/sse"},
        unset=mock_server(env={"A": "${env:NOT_SET}"}),
        wrong={"command": "x", "args": "y"},
        off=mock_server("exit", disabled=True),
    )
    journal = bench.run(("slow__pid", {}))
    assert journal.of("tool.finished")[0].output.isdigit()
    said = "\n".join(notices(journal))
    for expected in (
        "mute is not available: it did not start in 0.3 s",
        "exits is not available: it exited. cannot log in with [masked]",
        "No such file or directory: 'no-such-program'",
        "endless is not available: its list of tools has over 100 pages",
        "locked is not available: it answered with HTTP status 401",
        "locked_sse is not available: it answered with HTTP status 401",
        "the variable NOT_SET is not set",
        ": Expected `array`, got `str` - at `$.args`",
        "server wrong, line ",
    ):
        assert expected in said
    assert len(notices(journal)) == 8


def test_what_a_server_says_as_it_exits_is_always_reported(bench):
    late = "exec >&-; (sleep 0.1; echo no licence >&2) <&- & exit 1"
    configure(bench, m={"command": "sh", "args": ["-c", f"exec setsid sh -c '{late}'"]})
    assert notices(bench.run()) == ["MCP server m is not available: it exited. no licence"]


def test_pages_and_awkward_names_and_schemas_are_handled(bench):
    configure(bench, **{"my server": mock_server(), "m": mock_server()})
    bench.run()
    tools = offered(bench)
    assert len(tools) == 18
    assert all(name.isascii() and len(name) <= 64 and " " not in name for name in tools)
    [key] = tools["m__choice"].schema["properties"]
    assert "anyOf" not in tools["m__choice"].schema
    awkward = [name for name in tools if name.startswith("m__")][-3:]
    journal = bench.run(("m__choice", {key: "x"}), *[(name, {}) for name in awkward])
    assert [json.loads(result.output) for result in journal.of("tool.finished")] == [
        ["choice", {"$filter": "x"}],
        *[[name, {}] for name in ("a.b/c", "a.b c", "é" * 80)],
    ]


def test_a_call_is_not_repeated_and_the_next_one_reconnects(bench):
    configure(bench, m=mock_server(timeout=5))
    calls = [(f"m__{name}", {}) for name in ("pid", "hang", "pid", "die", "pid")]
    first, hung, same, died, other = bench.run(*calls).of("tool.finished")
    assert "did not answer in 5 s" in hung.error
    assert "outcome of this call is unknown" in died.error
    assert first.output == same.output != other.output
    assert other.output.isdigit()


def test_secrets_are_masked_and_plain_values_are_not(bench):
    bench.environment["GIVEN"] = 'from "outside"'
    env = {"DB_PASSWORD": "correct horse", "X": "ab12" * 6, "MODE": "production"}
    entry = {"command": sys.executable, "args": [SERVER, "stdio"]}
    configure(bench, s=entry | {"env": env | {"Y": "${env:GIVEN}"}})
    journal = bench.run(*[("s__variable", {"name": name}) for name in (*env, "Y")])
    outputs = [result.output for result in journal.of("tool.finished")]
    assert outputs == ["[masked]", "[masked]", "production", 'from "outside"']


@pytest.mark.parametrize("saving", [*SAVINGS.values(), lambda t: t.replace('"comm', '"Comm')])
def test_settings_as_people_save_them(bench, saving):
    write(bench.paths.settings / SETTINGS, saving(servers(m=mock_server(env={"NAME": "Zoë"}))))
    assert bench.call("m__pid").output.isdigit()


def test_broken_settings_are_reported_with_their_line(bench):
    path = write(bench.paths.settings / SETTINGS, '{\n"mcpServers": {\n,}}')
    journal = bench.run()
    assert notices(journal)[0].startswith(f"{path}, line 3: not valid JSON")
    assert journal.session.reason == "completed"


def test_a_late_server_joins_the_run_and_tools_follow_its_list(world):
    world.write_settings(SETTINGS, servers(m=mock_server("gated")))
    world.write_settings("clined.toml", "[mcp]\nwait = 0.05")
    pause = [("run_commands", {"commands": [f"touch gate; sleep 0.1 # {n}"]}) for n in range(500)]
    world.model.script = [Reply(calls=[("m__grow", {}), command]) for command in pause]
    session = world.zen("go", "-m", "claude-sonnet-4-6")
    until(lambda: world.model.requests and "m__grown" in world.model.tools())
    assert "m__grow" not in world.model.tools(0)
    assert "has not started in 0.05 s" in world.events(session, "noticed")[0].text


def test_a_run_ends_with_servers_alive_and_they_end_with_their_spokes(world):
    world.write_settings(SETTINGS, servers(m=mock_server("orphan")))
    script = world.scripted(call("m__pid"), shell("sleep 600 &"), say("done"))
    for _ in range(4):
        lines = world.lines("go", *script)
        assert [line["type"] for line in lines].count("run_result") == 1
    pids = world.words("pids")
    assert len(pids) == 8
    until(lambda: not any(map(alive, pids[:4])))  # only two idle spokes linger
    world.run("hub", "stop")
    until(lambda: not any(map(alive, pids)))
    world.run("--backend", "local", "go", *script)
    until(lambda: not any(map(alive, world.words("pids"))))


def test_an_abort_does_not_wait_for_a_server(world):
    world.write_settings(SETTINGS, servers(m=mock_server("mute", "orphan", timeout=600)))
    world.write_settings("clined.toml", "[mcp]\nwait = 600")
    session = world.zen("go", *world.scripted(say("done")))
    pids = until(lambda: world.words("pids"))
    world.run("abort", session)
    assert not any(map(alive, pids))


def test_a_run_without_servers_or_front_matter_imports_nothing_for_them(world):
    write(world.workspace / "AGENTS.md", "Be brief.")
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    done = world.run("--backend", "local", "go", *world.scripted(say("done")), env=env)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "clined.agent.mcp" in imported
    assert not imported & {"mcp", "mcp_types", "yaml", "tomlkit"}


def test_a_lingering_spoke_keeps_its_servers_and_follows_edits(shared):
    settings = write(shared.workspace / "mcp.json", servers(m=mock_server()))
    env = {"CLINE_MCP_SETTINGS_PATH": str(settings)}
    script = shared.scripted(*[call("m__pid"), say("done")] * 3)
    session = shared.json("go", *script, env=env)["sessionId"]
    shared.run("--id", session, "again", env=env)
    write(settings, servers(m=mock_server("changed")))
    shared.run("--id", session, "again", env=env)
    first, second, third = (result.output for result in shared.events(session, "tool.finished"))
    assert len(shared.events(session, "spoke.attached")) == 1
    assert first == second != third
    until(lambda: not alive(first))


def test_servers_over_http_and_a_skill_work_through_the_executable(world, address):
    entries = {
        "http": {"type": "streamableHttp", "url": f"{address}/mcp", "headers": HEADERS},
        "sse": {"type": "sse", "url": f"{address}/sse", "headers": HEADERS},
    }
    world.write_settings(SETTINGS, servers(**entries))
    write(world.workspace / ".cline/skills/tidy/SKILL.md", "Sweep the floor.")
    uses = [(f"{name}__add", {"a": 2, "b": n}) for n, name in enumerate(entries)]
    script = world.scripted(Reply(calls=[*uses, ("skills", {"skill": "tidy"})]), say("done"))
    session = world.json(*script, "add up")["sessionId"]
    told = {result.name: result.output for result in world.events(session, "tool.finished")}
    assert (told["http__add"], told["sse__add"]) == ("2", "3")
    assert "Sweep the floor." in told["skills"]
    world.run("mcp", "test")
