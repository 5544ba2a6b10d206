"""Where clined keeps things. Each data folder has its own hub, lock, record and runtime folder."""

import os
import pwd
import stat
import zlib
from collections.abc import Mapping
from pathlib import Path

from clined.core.errors import ConfigError
from clined.store import layout
from clined.store.files import private_dir

_MAX_RUNTIME_PATH = 96  # a unix socket's whole path must fit in 108 bytes


class Paths:
    def __init__(
        self,
        home: str | Path | None = None,
        data: str | Path | None = None,
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        self._environment = environment
        self.home = _absolute(home or environment.get("CLINE_DIR") or "~/.cline")
        self.data = _absolute(data or environment.get("CLINE_DATA_DIR") or self.home / "data")
        if any("\ud800" <= character <= "\udfff" for character in f"{self.home}{self.data}"):
            raise ConfigError("the path of clined's folder is not UTF-8: choose another folder")
        self.key = f"{zlib.crc32(os.fsencode(self.data)):08x}"

        self.log = self.data / layout.LOG
        self.sessions = self.data / layout.SESSIONS
        self.settings = self.data / "settings"
        self.providers = self.settings / "providers.json"
        self.config = self.settings / "clined.toml"
        self.stock_record = self.data / "locks" / "hub" / "production.json"

        self.owners = self.home / "locks" / "hub" / "owners"
        self.hub_lock = self.owners / f"{self.key}.lock"
        self.record = self.owners / f"{self.key}.json"
        self.token = self.owners / f"{self.key}.token"
        self._runtime_link = self.owners / f"{self.key}.run"
        suffix = "" if self.data == _absolute(self.home / "data") else f"-{self.key}"
        # Each data folder has its own spec files, or two hubs would fire each of them.
        self.cron = (self.data if suffix else self.home) / "cron"
        self.hub_log = self.home / "logs" / f"hub-daemon{suffix}.log"

    @property
    def is_default(self) -> bool:
        """Whether this is the data folder that the user's systemd units serve."""
        try:
            return self.data == _absolute(Path(pwd.getpwuid(os.getuid()).pw_dir, ".cline", "data"))
        except KeyError:  # a container's user often has no entry
            return False

    def output(self, session_id: str) -> Path:
        """Where the whole of a session's long tool output is saved."""
        return self.data / layout.OUTPUT / session_id

    def variables(self) -> dict[str, str]:
        """The environment in which another clined process finds these folders."""
        return {"CLINE_DIR": str(self.home), "CLINE_DATA_DIR": str(self.data)}

    @property
    def runtime(self) -> Path:
        """The folder of sockets and secrets. Once made it is found by a link, because clients
        started by cron, SSH and a desktop do not agree on XDG_RUNTIME_DIR or TMPDIR."""
        linked = Path(os.path.realpath(self._runtime_link))
        return linked if _is_private(linked) else self._preferred_runtime()

    @property
    def hub_socket(self) -> Path:
        return self.runtime / "hub.sock"

    @property
    def link_socket(self) -> Path:
        return self.runtime / "link.sock"

    def make_runtime(self) -> None:
        folder = private_dir(self.runtime)
        if not _is_private(folder):
            raise ConfigError(f"{folder} must be a folder of yours with mode 0700: remove it")
        if os.path.realpath(self._runtime_link) != str(folder):
            draft = private_dir(self.owners) / f".{os.urandom(4).hex()}.tmp"
            draft.symlink_to(folder)
            draft.replace(self._runtime_link)

    def _preferred_runtime(self) -> Path:
        name = f"clined-{os.getuid()}-{self.key}"
        choices = [(self._environment.get("TMPDIR"), name)]
        if (base := self._environment.get("XDG_RUNTIME_DIR")) and _is_private(Path(base)):
            choices.insert(0, (base, "clined" if self.is_default else name))
        for base, leaf in choices:
            if base and len(bytes(folder := _absolute(base) / leaf)) <= _MAX_RUNTIME_PATH:
                return folder
        return _absolute("/tmp") / name


def _absolute(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _is_private(folder: Path) -> bool:
    try:
        info = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(info.st_mode) and info.st_uid == os.getuid() and not info.st_mode & 0o077
