"""clined's own git calls. They run no hook and no fsmonitor, and never refresh the user's index."""

import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from clined.core.errors import GitError
from clined.host.programs import find_program

INERT = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=")
_OWN = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Git:
    """Git in `folder`. Variables such as GIT_DIR, which a hook's client has, are not passed on."""

    folder: Path
    environment: Mapping[str, str]
    wrap: Callable[[list[str]], list[str]] = list

    def __call__(
        self,
        *arguments: str | Path,
        input: bytes = b"",
        index: Path | None = None,
        accept: range = range(1),
    ) -> bytes:
        """What the command prints. An exit status outside `accept` raises `GitError`."""
        done = self.run(*arguments, input=input, index=index)
        if done.returncode not in accept:
            said = done.stderr.decode(errors="replace").strip().splitlines() or ["no reason given"]
            cause = next((line for line in said if line.startswith("fatal:")), said[-1])
            raise GitError(f"git {arguments[0]} failed: {cause.removeprefix('fatal: ')}")
        return done.stdout

    def run(
        self, *arguments: str | Path, input: bytes = b"", index: Path | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        if not (git := find_program("git", self.environment, outside=[self.folder])):
            raise GitError("git is not on the PATH: install it")
        environment = _OWN | {
            name: value
            for name, value in self.environment.items()
            if name not in _OWN and (not name.startswith("GIT_") or name.startswith("GIT_CONFIG_"))
        }
        if index:
            environment["GIT_INDEX_FILE"] = str(index)
        if (self.folder / ".git").is_dir():
            # Or a `commondir` file, left by a confined command, would choose the configuration.
            environment["GIT_COMMON_DIR"] = str(self.folder / ".git")
        command = self.wrap([git, "-C", str(self.folder), *INERT, *map(str, arguments)])
        try:
            return subprocess.run(
                command, input=input, env=environment, capture_output=True, timeout=_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} took over {_TIMEOUT_SECONDS} s") from None
