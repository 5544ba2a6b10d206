import sys

import pytest

from clined.core.errors import ConfigError
from clined.host.systemd import units


def test_copies_run_this_python_and_replace_only_earlier_copies(tmp_path):
    (stale := tmp_path / "clined-old.service").write_text(units.render("", "/old/python"))
    (foreign := tmp_path / "clined-mine.service").write_text("[Unit]")
    written = units.write(tmp_path)
    assert [file.name for file in written] == [unit.name for unit in units.originals()]
    command = f'ExecStart="{sys.executable}" -P -m clined hub serve'
    assert command in (tmp_path / "clined.service").read_text().splitlines()
    assert not stale.exists()
    assert units.remove(tmp_path) == written
    assert list(tmp_path.iterdir()) == [foreign]


def test_a_unit_of_the_users_own_is_never_overwritten(tmp_path):
    (own := tmp_path / "clined.socket").write_text("[Socket]")
    with pytest.raises(ConfigError, match="move it away"):
        units.write(tmp_path)
    assert list(tmp_path.iterdir()) == [own]


def test_an_awkward_path_is_quoted_or_refused():
    assert units.render("/usr/bin/clined x", "/a b/1%/py").endswith('"/a b/1%%/py" -P -m clined x')
    with pytest.raises(ConfigError, match="plainer path"):
        units.render("", "/a\nExecStartPre=/b")
