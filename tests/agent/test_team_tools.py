import pytest

HEAD = "---\nname: Reviewer\ndescription: Reviews.\ntools: [read_files]\n---\n"


def offered(bench, prompt="go"):
    bench.run(prompt=prompt)
    names = (tool.name for tool in bench.model.requests[0].tools)
    return {name for name in names if name.startswith(("team_", "spawn_", "subagent_"))}


def define(folder, text, name="reviewer.yml"):
    (folder / "agents").mkdir(parents=True, exist_ok=True)
    (folder / "agents" / name).write_bytes(text.encode())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"spawn_agent", "team_spawn_teammate"}),
        ({"mode": "plan"}, {"spawn_agent", "team_spawn_teammate"}),
        ({"mode": "yolo"}, set()),
        ({"teams": False}, {"spawn_agent"}),
        ({"spawn_agent": False}, {"team_spawn_teammate"}),
    ],
)
def test_what_a_run_without_a_team_is_offered(bench, options, expected):
    bench.options = options
    assert offered(bench) == expected


def test_only_the_team_command_brings_all_the_tools(bench):
    assert len(offered(bench, "/team build it") - {"spawn_agent"}) == 18
    assert len(offered(bench, "/teamwork is good")) == 2


@pytest.mark.parametrize(
    ("options", "prompt", "cure"),
    [({"mode": "yolo"}, "/team go", "--yolo"), ({}, "/team ", "TASK")],
)
def test_a_team_that_cannot_be_formed_costs_no_model_call(bench, options, prompt, cure):
    bench.options = options
    [end] = bench.run(prompt=prompt).of("run.ended")
    assert (end.reason, bench.model.requests) == ("error", [])
    assert cure in end.text


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_the_repositorys_definition_replaces_the_users(bench, saved):
    define(bench.paths.home, HEAD + "The user's.")
    define(bench.workspace / ".cline", saved(HEAD + "The repository's.\n"), "Other.MD")
    [started] = bench.run(("subagent_reviewer", {"prompt": "look"})).of("tool.started")
    assert started.delegated
    assert (started.input["systemPrompt"], started.input["tools"]) == (
        "The repository's.",
        ["read_files"],
    )


@pytest.mark.parametrize("text", ["---\nname: [\n---\nx", "name: x", HEAD, HEAD + "x" * 50_000])
def test_a_bad_definition_is_reported_and_spoils_no_other(bench, text):
    define(bench.paths.home, HEAD + "Fine.")
    define(bench.paths.home, text, "bad.yml")
    [notice] = bench.run().of("noticed")
    assert "bad.yml" in notice.text
    assert offered(bench) == {"spawn_agent", "team_spawn_teammate", "subagent_reviewer"}


def test_a_repository_cannot_link_to_a_file_outside_it(bench, tmp_path):
    (tmp_path / "private.yml").write_text(HEAD + "private")
    (folder := bench.workspace / ".cline" / "agents").mkdir(parents=True)
    (folder / "a.yml").symlink_to(tmp_path / "private.yml")
    assert "subagent_reviewer" not in offered(bench)
