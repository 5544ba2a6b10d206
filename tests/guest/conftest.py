"""Tests on a real systemd, in a QEMU guest. `.ci/checks/systemd` builds what they install."""

import os
from pathlib import Path

import pytest

from tests.guest.machine import Guest

collect_ignore_glob = [] if "CLINED_BUILDS" in os.environ else ["test_*.py"]


@pytest.fixture(scope="session")
def builds():
    return Path(os.environ["CLINED_BUILDS"])


@pytest.fixture(scope="module")
def guest():
    machine = Guest()
    yield machine
    machine.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (machine := item.funcargs.get("guest")):
        report.sections.append(("the guest's journal", machine.journal()))
    return report
