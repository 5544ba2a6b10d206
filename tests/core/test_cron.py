from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clined.core import cron
from clined.core.errors import ScheduleError
from clined.core.events.schedule import Schedule


def ms(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


def timing(pattern, zone="Europe/Berlin"):
    return Schedule(schedule_id="s", cron_pattern=pattern, timezone=zone)


def slots(pattern, after, count, zone="Europe/Berlin"):
    schedule = timing(pattern, zone)
    found = cron.slots_from(schedule, cron.next_slot(schedule, ms(after)), 0, count)
    return [datetime.fromtimestamp(t / 1000, ZoneInfo(zone)).strftime("%d %H:%M %Z") for t in found]


@pytest.mark.parametrize(
    ("pattern", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-27T00:00Z", ["27 02:30 CET", "28 03:30 CEST", "29 02:30 CEST"]),
        ("30 2 * * *", "2027-03-28T01:10Z", ["28 03:30 CEST", "29 02:30 CEST"]),
        ("30 2,3 * * *", "2027-03-28T00:00Z", ["28 03:30 CEST", "29 02:30 CEST"]),
        ("30 2 * * *", "2027-10-30T00:00Z", ["30 02:30 CEST", "31 02:30 CEST", "01 02:30 CET"]),
        ("30 2 * * *", "2027-10-31T01:10Z", ["01 02:30 CET"]),
        ("@hourly", "2027-10-30T23:30Z", ["31 02:00 CEST", "31 02:00 CET", "31 03:00 CET"]),
        ("@hourly", "2027-03-27T23:30Z", ["28 01:00 CET", "28 03:00 CEST", "28 04:00 CEST"]),
        ("0 23 * * MON-FRI", "2027-01-01T22:00Z", ["04 23:00 CET", "05 23:00 CET"]),
        ("0 0 L feb *", "2027-03-01T00:00Z", ["29 00:00 CET", "28 00:00 CET"]),
    ],
)
def test_slots_follow_the_wall_clock(pattern, after, expected):
    assert slots(pattern, after, len(expected)) == expected


ZONES = ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Antarctica/Troll"]


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("pattern", ["15 2 * * *", "0 0 * * *", "30 23 * * *"])
def test_a_daily_pattern_has_one_slot_on_each_day_of_the_year(zone, pattern):
    start = datetime(2027, 1, 1, tzinfo=ZoneInfo(zone))
    found = slots(pattern, (start - timedelta(seconds=1)).isoformat(), 365, zone)
    assert [int(slot[:2]) for slot in found] == [(start + timedelta(n)).day for n in range(365)]


@pytest.mark.parametrize("after", ["2027-03-27T21:00Z", "2027-10-30T21:00Z"])
def test_a_pattern_for_every_hour_keeps_its_pace_through_a_change(after):
    found = cron.slots_from(timing("*/20 * * * *"), ms(after), 0, 24)
    assert found == [ms(after) + n * 20 * 60_000 for n in range(24)]


@settings(max_examples=30)
@given(st.sampled_from(["*/7 * * * *", "30 2 * * *", "* 2 * * SUN"]), st.integers(0, 36 * 3600_000))
def test_the_latest_slot_is_the_one_that_stepping_finds(pattern, late):
    schedule = timing(pattern)
    due = last = cron.next_slot(schedule, ms("2027-10-30T12:00Z"))
    while (following := cron.next_slot(schedule, last)) <= due + late:
        last = following
    assert cron.latest_slot(schedule, due, due + late) == last


@pytest.mark.parametrize(
    "pattern", ["", "nonsense", "61 * * * *", "0 0 9 * * *", "@reboot", "R R * * *", "0 0 30 2 *"]
)
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(ScheduleError):
        cron.check_pattern(pattern, ms("2027-01-01T00:00Z"))


@pytest.mark.parametrize("name", ["", "Mars/Olympus", "../etc/passwd", "Europe"])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(ScheduleError, match="no time zone"):
        cron.zone_named(name)
