import shutil

import pytest

from tests.support.repository import write


@pytest.fixture(params=["rg", "git"])
def search(request, bench, tmp_path):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / request.param).symlink_to(program)
    bench.environment["PATH"] = str(tmp_path / "bin")
    return lambda query: bench.call("search_codebase", queries=[query]).result


def test_matches_come_with_context_and_without_ignored_or_binary_files(bench, search):
    files = {".hidden/a b": "1\n2\n3:4:x\n--Needle\n", "built": "--needle", "bin": b"\0--needle"}
    write(bench.workspace, files | {".gitignore": "built\n"})
    assert (
        search("(?i)--needle").text
        == ".hidden/a b-2-2\n.hidden/a b-3-3:4:x\n.hidden/a b:4:--Needle"
    )
    assert search("absent").text == "No matches."


def test_a_bad_expression_is_explained(search):
    assert "(" in search("(").error


def test_results_are_bounded(bench, search):
    write(bench.workspace, {"many": "hit\n" * 5000, "long": "wide" * 500_000 + "\nlast\n"})
    assert search("hit").text.count("many:") == 100
    assert search("hit").text.endswith("Narrow the query.]")
    assert len(text := search("wide").text) < 500 and text.endswith("long-2-last")
