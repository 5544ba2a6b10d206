import os

import pytest


def edited(bench, content, **edit):
    (path := bench.workspace / "a.txt").write_bytes(content)
    error = bench.call("editor", path="a.txt", **edit).error
    assert os.listdir(bench.workspace) == ["a.txt"]
    return path.read_bytes(), error


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nb\nc\nx", b"a\r\nb\nc\r\nx\n"),
        (b"a\nb\n", "a\r\nb", "c\r\nd", b"c\nd\n"),
        (b"\xef\xbb\xbfa\nb", "b", "é", b"\xef\xbb\xbfa\n\xc3\xa9"),
        (b"a.*\\1\n", ".*", "\\g<0>", b"a\\g<0>\\1\n"),
        (b"\x00\xff\xfe name \x01\x02", "name", "other", b"\x00\xff\xfe other \x01\x02"),
        (b"Jos\xe9,S\xe3o Paulo\n", "José", "Renée", b"Ren\xe9e,S\xe3o Paulo\n"),
        *(
            ("\ufeffa\r\nb\r\n".encode(name), "a\nb", "é\nb", "\ufeffé\r\nb\r\n".encode(name))
            for name in ("utf-16-le", "utf-16-be")
        ),
    ],
)
def test_a_replacement_changes_no_other_byte(bench, before, old, new, after):
    assert edited(bench, before, old_text=old, new_text=new) == (after, None)


@pytest.mark.parametrize(
    ("before", "line", "after"),
    [
        (b"a\r\nb\r\n", 2, b"a\r\nx\r\nb\r\n"),
        (b"\xef\xbb\xbfa\n", 1, b"\xef\xbb\xbfx\na\n"),
        (b"a", 2, b"a\nx"),
        (b"", 1, b"x\n"),
    ],
)
def test_an_insertion_follows_the_files_form(bench, before, line, after):
    assert edited(bench, before, insert_line=line, new_text="x") == (after, None)


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        ({"old_text": "aa"}, "more than once"),
        ({"old_text": "missing"}, "not found"),
        ({}, "The file exists"),
        ({"insert_line": 5}, "3 at most"),
        ({"old_text": "Paulo", "new_text": "世"}, "has no '世'"),
    ],
)
def test_a_failed_edit_changes_nothing(bench, edit, complaint):
    content, error = edited(
        bench, before := b"aaa\nJos\xe9,S\xe3o Paulo\n", **{"new_text": "x"} | edit
    )
    assert content == before and complaint in error


def test_an_edit_replaces_the_file_in_one_step_and_keeps_its_mode_and_links(bench):
    bench.call("editor", path="new/a.sh", new_text="one\n")
    (path := bench.workspace / "new/a.sh").chmod(0o750)
    (bench.workspace / "link").symlink_to(path)
    with path.open() as earlier_reader:
        result = bench.call("editor", path="link", old_text="one", new_text="two")
        assert earlier_reader.read() == "one\n"
    assert path.read_text() == "two\n" and path.stat().st_mode & 0o777 == 0o750
    assert (bench.workspace / "link").is_symlink() and result.output["diff"].endswith("-one\n+two")
