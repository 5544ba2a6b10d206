"""The hub's own log: one JSON object a line in hub-daemon.log, rotated.

structlog is imported with the first entry, so that nothing waits for it at start-up.
"""

import os
from pathlib import Path
from typing import Any

from clined.store.files import open_private

_MAX_BYTES = 10 << 20
_KEPT_FILES = 3


class _Logger:
    """Stands in for a structlog logger: `log.info("run started", session_id=...)`."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self._bound: Any = None

    def write_to(self, path: Path) -> None:
        self.path, self._bound = path, None

    def __getattr__(self, level: str) -> Any:
        if self.path is None:
            return lambda *arguments, **fields: None
        self._bound = self._bound or _build(self.path)
        return getattr(self._bound, level)


log = _Logger()


def _build(path: Path) -> Any:
    import logging.handlers

    import structlog

    class PrivateFile(logging.handlers.RotatingFileHandler):
        def _open(self) -> Any:
            return open(open_private(path, os.O_WRONLY | os.O_APPEND), "a", encoding="utf-8")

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
            structlog.processors.JSONRenderer(),
        ],
    ).bind()
