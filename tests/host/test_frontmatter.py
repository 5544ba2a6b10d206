import pytest
from msgspec import Struct

from clined.core.errors import ConfigError
from clined.host import frontmatter


class Head(Struct, rename="camel"):
    name: str = ""
    max_turns: int = 0
    since: str = ""


CLEAN = "---\nname: Café\nmaxTurns: 3\nsince: 2026-01-02\n---\nBody\n\n---\nMore\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        f"\n\n{CLEAN}\n\n",
        CLEAN.replace("name", "Name").replace("maxTurns", "MAXTURNS"),
        CLEAN.replace("---\n", "--- \n", 2).replace("since", "unknown:\n\nsince"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, saved):
    (path := tmp_path / "a.md").write_bytes(saved.encode())
    assert frontmatter.read(path, Head) == (Head("Café", 3, "2026-01-02"), "Body\n\n---\nMore")


def test_front_matter_is_optional():
    assert frontmatter.parse("# Title\n", Head, "a.md") == (Head(), "# Title")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("---\nname: a\nsince: b: c\n---\n", "a.md, line 3: not valid YAML"),
        ("\n---\nname: a\nmaxTurns: many\n---\n", "a.md, line 4: Expected `int`"),
        ("---\nname: a\n", "a.md, line 1: the front matter has no closing"),
        ("---\n- a\n---\n", "a.md, line 2: front matter must be"),
        ("---\nname: !!python/name:os.system\n---\n", "a.md, line 2: not valid YAML"),
    ],
)
def test_an_error_names_the_line_and_the_cause(text, message):
    with pytest.raises(ConfigError, match=message):
        frontmatter.parse(text, Head, "a.md")
