import os

import pytest

from tests.support.repository import write


def apply(bench, body):
    return bench.call("apply_patch", input=f"*** Begin Patch\n{body}\n*** End Patch\n")


def test_one_patch_adds_edits_moves_and_deletes(bench):
    write(bench.workspace, {"a": "one\ntwo\n", "gone": "x"})
    (bench.workspace / "a").chmod(0o755)
    sections = [
        "*** Add File: new/b\n+first\n+\n+third",
        "*** Update File: a\n*** Move to: c\n@@\n one\n-two\n+2",
        "*** Delete File: gone",
    ]
    assert apply(bench, "\n\n".join(sections)).error is None
    assert sorted(os.listdir(bench.workspace)) == ["c", "new"]
    assert (bench.workspace / "new/b").read_text() == "first\n\nthird\n"
    assert (bench.workspace / "c").read_text() == "one\n2\n"
    assert os.access(bench.workspace / "c", os.X_OK)


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        (b"a\r\nb\nc\r\n", "@@\n a\n+x\n b\n c", b"a\r\nx\r\nb\nc\r\n"),
        (b"\xef\xbb\xbfa\nb", "-a\n+x\n b\n+c", b"\xef\xbb\xbfx\nb\nc"),
        (
            b"def f():\n  x\ndef g():\n  x\n",
            "@@ def g():\n-  x\n+  y",
            b"def f():\n  x\ndef g():\n  y\n",
        ),
        (b"x\nx\n", "@@\n-x\n+y\n*** End of File", b"x\ny\n"),
        (b"a  \n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c", b"a  \n\nc\n"),
        (b"a\nb\nc\n", "@@\n-a\n+1\n@@\n-c\n+3", b"1\nb\n3\n"),
        (b"a\nb\n", "@@ a\n+x\n@@\n+end", b"a\nx\nb\nend\n"),
        (b"", "@@\n+x", b"x\n"),
    ],
)
def test_hunks_change_only_their_lines(bench, before, hunks, after):
    write(bench.workspace, {"a": before})
    assert apply(bench, f"*** Update File: a\n{hunks}").error is None
    assert (bench.workspace / "a").read_bytes() == after


@pytest.mark.parametrize(
    "section",
    [
        *("*** Update File: a\n-missing", "*** Update File: none\n+x", "*** Add File: a\n+x"),
        *("*** Add File: ../outside\n+x", "*** Update File: a\n*** Move to: .git/config"),
        *("*** Add File: a/b\n+x", "*** Delete File: link", "*** Delete File: .", "stray"),
    ],
)
def test_a_patch_that_does_not_fit_changes_nothing(bench, section):
    write(bench.workspace, {"a": "one\n"})
    (bench.workspace / "link").symlink_to("a")
    assert apply(bench, f"*** Add File: first\n+x\n{section}").error
    assert sorted(os.listdir(bench.workspace)) == ["a", "link"]
    assert (bench.workspace / "a").read_text() == "one\n"
