import json
import os

import pytest

from tests.support import lending
from tests.support.model import call
from tests.support.repository import write


def edit(bench, path):
    return bench.call("editor", path=str(path), new_text="x", insert_line=1)


def read(bench, path):
    return bench.call("read_files", files=[{"path": str(path)}])


def test_edits_stay_inside_the_workspace_and_added_folders(bench, tmp_path):
    write(tmp_path, {"outside/a": "", "workspace-2/a": ""})
    (bench.workspace / "folder").symlink_to(tmp_path / "outside")
    (bench.workspace / "dangling").symlink_to(tmp_path / "outside/new")
    for path in ("../outside/b", tmp_path / "workspace-2/b", "folder/b", "dangling", "~/b"):
        assert edit(bench, path).denied, path
    assert os.listdir(tmp_path / "outside") == ["a"]
    bench.options = {"add_dirs": [str(tmp_path / "outside")]}
    assert edit(bench, "folder/b").error is None


@pytest.mark.parametrize(
    "name",
    [
        *(
            ".cline/data/settings/clined.toml",
            ".cline/data/settings/trust.json",
            ".cline/cron/a.md",
        ),
        *(".cline/hooks/TaskStart", ".cline/rules/a.md", "Documents/Cline/Hooks/TaskStart"),
        *("repo/.git/config", "repo/.git", ".clineignore"),
    ],
)
def test_what_governs_the_agent_cannot_be_edited_even_inside_the_workspace(bench, name):
    (home := bench.paths.home.parent).mkdir()
    bench.options = {"cwd": str(home), "workspace": str(home)}
    assert edit(bench, name).denied and not (home / name).exists()
    assert edit(bench, "notes.md").error is None


def test_keys_and_tokens_cannot_be_read_or_found(bench, tmp_path):
    write(bench.paths.owners, {bench.paths.token.name: "needle"})
    write(bench.paths.settings, {"cline_mcp_settings.json": "needle"})
    write(bench.workspace, {"dotfiles/providers.json": '{"x": "needle"}', "open": "needle"})
    bench.paths.providers.symlink_to(bench.workspace / "dotfiles/providers.json")
    (bench.workspace / "link").symlink_to(bench.paths.token)
    for path in (bench.paths.providers, "dotfiles/providers.json", "link", "/proc/self/environ"):
        assert read(bench, path).denied, path
    bench.options = {"cwd": str(tmp_path), "workspace": str(tmp_path)}
    assert (
        bench.call("search_codebase", queries=["needle"]).result.text == "workspace/open:1:needle"
    )


@pytest.mark.parametrize(
    "saved", [str.encode, lambda t: t.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_clineignore_closes_files_to_every_file_tool(bench, saved):
    files = dict.fromkeys(("sub/a.env", "sub/keep.env", "sub/private/b"), "needle\n")
    write(bench.workspace, files | {".clineignore": saved("*.env\n\n# why\n!keep.env\nprivate/\n")})
    (bench.workspace / "sub/link").symlink_to("a.env")
    bench.options = dict.fromkeys(("cwd", "workspace"), str(bench.workspace / "sub"))
    for path in ("a.env", "private/b", "link", "private/../a.env"):
        assert read(bench, path).denied and edit(bench, path).denied, path
    assert bench.call("search_codebase", queries=["needle"]).result.text == "keep.env:1:needle"
    both = bench.call("read_files", files=[{"path": "keep.env"}, {"path": "a.env"}])
    assert both.denied and both.result.text.count("needle") == 1


def test_known_secrets_are_masked_wherever_a_tool_finds_them(bench):
    stored = {"providers": {"openai": {"settings": {"apiKey": "stored-key-123"}}}}
    write(bench.paths.settings, {"providers.json": json.dumps(stored)})
    write(bench.paths.owners, {bench.paths.token.name: "hub-token-123\n"})
    bench.environment |= {"MY_TOKEN": "from-env-123", "DEPLOY_KEY": "line-one-123\nline-two-123"}
    write(bench.workspace, {"a": "line-one-123\nline-two-123\n" + "x" * 1990 + "from-env-123"})
    halves = "printf from-e; sleep 0.2; echo nv-123"
    journal = bench.run(
        (
            "run_commands",
            {"commands": [f"cat {bench.paths.providers} {bench.paths.token}", halves]},
        ),
        ("read_files", {"files": [{"path": "a"}]}),
        ("search_codebase", {"queries": ["line"]}),
    )
    said = repr(journal.of("tool.streamed")) + "".join(
        entry["result"] for result in journal.of("tool.finished") for entry in result.output
    )
    assert said.count("[masked]") >= 7
    assert not any(part in said for part in ("stored-key", "hub-token", "from-e", "line-"))


def test_nobody_is_asked_to_approve_an_edit_that_would_be_refused(bench):
    bench.options = {"auto_approve": False}
    assert edit(bench, "../outside").denied


def test_hooks_that_run_without_trust_cannot_be_edited(bench):
    (bench.workspace / "hooks").mkdir()
    bench.options = {"hooks_dir": str(bench.workspace / "hooks")}
    assert edit(bench, "hooks/TaskStart").denied


def test_a_client_is_not_asked_to_do_what_the_guards_forbid(shared):
    write(shared.workspace, {".clineignore": "closed\n", "closed": ""})
    patch = "*** Begin Patch\n*** Add File: ../outside\n+x\n*** End Patch"
    turns = (
        call("read_files", files=[{"path": "closed"}]),
        call("editor", path="../outside", new_text="x"),
        call("apply_patch", input=patch),
    )
    lent = map(lending.executor, ("readFile", "editor", "applyPatch"))
    session = lending.create(shared, wire := shared.wire(), *turns, lent=lent)
    wire.call("run.enqueue", sessionId=session, prompt="go")
    assert len(shared.json("wait", session)["denials"]) == 3
