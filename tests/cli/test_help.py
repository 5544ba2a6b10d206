import click
import pytest

from clined.cli import times
from clined.cli.completion import tree
from clined.cli.main import COMMANDS, load
from clined.core.errors import UsageError


def commands_under(group):
    for command in getattr(group, "commands", {}).values():
        yield command
        yield from commands_under(command)


def test_every_command_takes_json_and_its_help_names_every_flag():
    for command in (load(""), *commands_under(tree())):
        shown = command.get_help(click.Context(command)).replace(",", " ").split()
        flags = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
        assert {"--json", *(name for flag in flags for name in flag.opts)} <= {*shown}, command


def test_help_is_not_taken_for_a_prompt(world):
    overview = world.run("help").stdout
    assert {*COMMANDS} <= {line.split()[0] for line in overview.splitlines() if line}
    assert "Limits of a run:\n  -t, --timeout" in overview
    assert world.run("help", "hub", "stop").stdout.startswith("Usage: clined hub stop")
    assert world.json("version") == {"version": world.run("--version").stdout.strip()}


@pytest.mark.parametrize("flag", ["--max-cost", "--timeout", "--stall-timeout", "--cpus"])
@pytest.mark.parametrize("value", ["nan", "inf", "lots"])
def test_a_limit_that_is_no_number_is_refused(flag, value):
    with pytest.raises(click.BadParameter, match="is not a valid number"):
        load("").make_context("clined", [flag, value, "do it"])


def test_spans_and_ages_have_the_same_units():
    assert [times.seconds(text) for text in ("90", "1.5H", "1w")] == [90, 5400, 604800]
    assert times.moment("7d") == pytest.approx(times.moment("1w"), abs=60_000)


@pytest.mark.parametrize("age", ["30", "6M"])
def test_an_age_that_could_mean_a_long_time_is_not_taken_for_a_short_one(age):
    with pytest.raises(UsageError, match="is not a time"):
        times.moment(age)
