"""The store's files, under a data folder."""

from pathlib import PurePath

LOG = PurePath("events", "events.db")
SESSIONS = PurePath("sessions")
INDEX = SESSIONS / "sessions.db"
SEARCH = SESSIONS / "search.db"
USAGE = SESSIONS / "usage.db"
TEAMS = PurePath("teams", "teams.db")
OUTPUT = PurePath("output")
