import pytest

from clined.core.errors import ConfigError
from clined.core.limits import Limits, check_enforceable, parse_memory
from clined.core.spec import RunSpec

MACHINE = Limits(memory=16 << 30, cpus=8, tasks=100_000)


@pytest.mark.parametrize("text", ["1.5G", "1536M", "1536m", "1.5 GB", "1.5GiB", " 1572864K "])
def test_a_size_is_read_however_it_is_spelt(text):
    assert parse_memory(text) == 1536 << 20


@pytest.mark.parametrize("text", ["", "512", "lots", "-1G", "1e9G", "50%", "1M", "9" * 400 + "G"])
def test_a_size_without_a_unit_or_too_small_to_run_in_is_refused(text):
    with pytest.raises(ConfigError, match="memory limit"):
        parse_memory(text)


def test_a_run_gets_a_share_of_the_machine_unless_it_asks():
    assert MACHINE.share(RunSpec()) == Limits(8 << 30, 7.2, 4096)
    assert MACHINE.share(RunSpec(memory="1G", cpus=0.5, max_tasks=9)) == Limits(1 << 30, 0.5, 9)
    assert MACHINE.share(RunSpec(memory="9T", cpus=999, max_tasks=10**12)) == MACHINE


def test_only_a_limit_that_was_asked_for_needs_its_controller():
    check_enforceable(RunSpec(), set(), "why")
    check_enforceable(RunSpec(memory="1G"), {"memory"}, "why")
    with pytest.raises(ConfigError, match="the CPU limit cannot be enforced: why"):
        check_enforceable(RunSpec(memory="1G", cpus=1), {"memory", "pids"}, "why")
