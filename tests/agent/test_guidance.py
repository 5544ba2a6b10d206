import os
from pathlib import Path

import pytest

from tests.support.files import SAVINGS, notes, notices, write

SKILL = "---\nname: review\ndescription: Reviews a café's code\n---\nCheck everything.\n"


def home(bench):
    return Path(bench.environment["HOME"])


def system(bench):
    return bench.model.requests[0].system


def test_rules_come_from_every_place_and_the_repositorys_come_last(bench):
    places = [
        home(bench) / ".agents/AGENTS.md",
        home(bench) / "Documents/Cline/Rules/a.md",
        home(bench) / ".cline/rules/a.txt",
        bench.workspace / "agents.MD",
        bench.workspace / ".clinerules/deep/règle.md",
        bench.workspace / ".cline/rules" / os.fsdecode(b"caf\xe9.md"),
    ]
    for number, path in enumerate(places):
        write(path, f"rule-{number}")
    for other in ("CLAUDE.md", "sub/AGENTS.md", ".clinerules/workflows/w.md", ".clinerules/a.png"):
        write(bench.workspace / other, "not a rule")
    write(bench.workspace / ".clinerules/off.md", "---\ndisabled: true\n---\nnot a rule")
    assert notices(bench.run()) == []
    found = [
        line for line in system(bench).encode().decode().splitlines() if line.startswith("rule-")
    ]
    assert found == [f"rule-{number}" for number in range(len(places))]
    assert "not a rule" not in system(bench)


def test_a_subfolder_gets_its_repositorys_rules(bench):
    (bench.workspace / ".git").mkdir()
    write(bench.workspace / ".clinerules", "---\npaths: ['*.py']\n---\nof the top")
    sub = write(bench.workspace / "sub/AGENTS.md", "of the subfolder").parent
    bench.options = {"cwd": str(sub), "workspace": str(sub)}
    bench.run()
    assert "match: *.py\n\nof the top" in system(bench)
    assert "of the subfolder" in system(bench)


def test_a_rule_with_broken_front_matter_still_counts(bench):
    path = write(bench.workspace / ".clinerules/a.md", "---\nglobs: *.py\n---\nNever push.")
    [notice] = notices(bench.run())
    assert notice.startswith(f"{path}, line 2: not valid YAML")
    assert "Never push." in system(bench)


def test_a_rule_cannot_be_a_link_to_a_private_file_or_huge(bench):
    (bench.workspace / "AGENTS.md").symlink_to(write(home(bench) / ".ssh/id_rsa", "private"))
    write(bench.workspace / ".clinerules/huge.md", "private" * 100_000)
    (bench.workspace / ".clinerules/loop").symlink_to(".")
    assert len(notices(bench.run())) == 2
    assert "private" not in system(bench)


@pytest.mark.parametrize("saving", [*SAVINGS.values(), lambda t: t.replace("name:", "Name:")])
def test_a_skill_is_listed_and_its_body_is_given_on_request(bench, saving):
    write(home(bench) / ".cline/skills/review/SKILL.md", SKILL.replace("every", "no"))
    path = write(bench.workspace / ".claude/skills/folder/skill.md", saving(SKILL))
    result = bench.call("skills", skill="Review", args="a.py")
    [tool] = [tool for tool in bench.model.requests[0].tools if tool.name == "skills"]
    assert tool.description.endswith("\n\n- review: Reviews a café's code")
    assert result.output.endswith(f"{path.parent}:\n\nCheck everything.\n\nArguments: a.py")


def test_the_skills_tool_is_offered_only_with_a_skill(bench):
    assert bench.call("skills", skill="review").rejected
    write(bench.workspace / ".agents/skills/review/SKILL.md", SKILL)
    assert "Skills: review" in bench.call("skills", skill="other").error
    bench.options = {"extensions": ["rules"]}
    assert bench.call("skills", skill="review").rejected


def test_a_slash_command_brings_its_workflow_or_skill(bench):
    write(bench.workspace / ".clinerules/workflows/Ship.md", "Tag it.")
    write(bench.workspace / ".cline/skills/review/SKILL.md", SKILL)
    assert notes(bench.run(prompt="/ship v1 now"))[0].endswith("Tag it.\n\nArguments: v1 now")
    assert notes(bench.run(prompt="/ship.md"))[0].endswith("Tag it.")
    assert notes(bench.run(prompt="/review"))[0].endswith("Check everything.")
    assert notes(bench.run(prompt="/usr/bin is full")) == notes(bench.run(prompt="a /ship")) == []


def test_files_are_attached_by_relative_path(bench):
    for name in ("a.txt", "b c.txt", "plain.txt"):
        write(bench.workspace / name, f"inside {name}")
    journal = bench.run(prompt='See @./a.txt, (@"./b c.txt"), @plain.txt, me@./plain.txt @./gone')
    assert [note.rpartition("inside ")[2] for note in notes(journal)] == ["a.txt", "b c.txt"]
    [notice] = notices(journal)
    assert notice.startswith("@./gone is not attached")


def test_what_guards_read_files_guards_attachments(bench):
    write(bench.workspace / "a.txt", "private")
    bench.options = {"tool_policies": {"read_files": {"enabled": False}}}
    assert notes(bench.run(prompt="@./a.txt")) == []
    bench.options = {}
    write(bench.workspace / ".clineignore", "ignored.txt")
    write(bench.workspace / "ignored.txt", "private")
    write(bench.paths.providers, "{}")
    journal = bench.run(prompt="@./ignored.txt @../home/.cline/data/settings/providers.json")
    assert notes(journal) == []
    assert ["closed to tools" in notice for notice in notices(journal)] == [True, True]
    write(bench.paths.home / "hooks/PreToolUse", "echo not that >&2; exit 1")
    journal = bench.run(prompt="@./a.txt")
    assert notes(journal) == []
    assert "not that" in notices(journal)[0]
