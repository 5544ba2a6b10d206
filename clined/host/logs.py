"""The hub's own log: one JSON object a line in hub-daemon.log, rotated.

Under systemd each entry also goes to the journal, with its keys as fields.
structlog is imported with the first entry, so that nothing waits for it at start-up.
"""

import contextlib
import os
from pathlib import Path
from typing import Any

from clined.host.systemd import service
from clined.store.files import open_private

_MAX_BYTES = 10 << 20
_KEPT_FILES = 3
_PRIORITIES = {"critical": 2, "error": 3, "warning": 4, "info": 6, "debug": 7}


class _Logger:
    """Stands in for a structlog logger: `log.info("run started", session_id=...)`."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self.fields: dict[str, str] = {}  # of every entry
        self._journal = False
        self._bound: Any = None

    def write_to(self, path: Path) -> None:
        """Spokes inherit the choice of the journal, though their scopes are outside the unit."""
        self.path, self._bound, self._journal = path, None, service.inside()

    def __getattr__(self, level: str) -> Any:
        if self.path is None:
            return lambda *arguments, **fields: None
        self._bound = self._bound or _build(self.path, self._journal)
        return getattr(self._bound.bind(**self.fields), level)


log = _Logger()


def _to_journal(logger: object, method: str, entry: Any) -> Any:
    from logging_journald import JournaldTransport

    fields = {name: value for name, value in entry.items() if name not in ("event", "timestamp")}
    level = fields.pop("level")
    details = (f"{name}={value}" for name, value in fields.items() if value is not None)
    fields |= {
        "message": " ".join([entry["event"], *details]),
        "priority": _PRIORITIES[level],
        "syslog_identifier": "clined",
        "user_unit": service.UNIT,  # so that `-u clined` finds a spoke's entries too
    }
    # The file has the entry anyway, so nothing waits for a journal that is stuck.
    with contextlib.suppress(OSError, UnicodeError):
        journal = JournaldTransport(connected=False)
        with journal.socket:
            journal.socket.setblocking(False)
            journal.send(fields.items())
    return entry


def _build(path: Path, journal: bool) -> Any:
    import logging.handlers

    import structlog

    class PrivateFile(logging.handlers.RotatingFileHandler):
        def _open(self) -> Any:
            return open(open_private(path, os.O_WRONLY | os.O_APPEND), "a", encoding="utf-8")

        def emit(self, record: logging.LogRecord) -> None:
            """Several processes write the file, and any of them may rotate it."""
            super().emit(record)
            with contextlib.suppress(OSError):
                self.close()

        def handleError(self, record: logging.LogRecord) -> None:
            """A full disk must not stop the hub, and there is nowhere left to report it."""

    sink = logging.Logger("clined")
    sink.addHandler(PrivateFile(path, maxBytes=_MAX_BYTES, backupCount=_KEPT_FILES, delay=True))
    level = logging.getLevelNamesMapping().get(os.environ.get("CLINE_LOG_LEVEL", "").upper())
    return structlog.wrap_logger(
        sink,
        wrapper_class=structlog.make_filtering_bound_logger(level or logging.INFO),
        processors=[
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.add_log_level,
            structlog.processors.format_exc_info,
            *([_to_journal] if journal else []),
            structlog.processors.JSONRenderer(),
        ],
    ).bind()
