"""Keeps known secrets out of the log and away from the model."""

import re
from collections.abc import Iterable
from typing import Any

from clined.core.spec import Secrets

MASK = "[masked]"
_SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(^|_)(PAT|PASS|AUTH)$", re.I
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_SHORTEST = 8  # masking shorter values would mangle ordinary output
_SHORTEST_KEY = 16  # a local server's may be any word


def known_secrets(secrets: Secrets) -> set[str]:
    values = {secrets.api_key or ""}
    for name, value in [*(secrets.environment or {}).items(), *secrets.headers.items()]:
        if (_SECRET_NAME.search(name) or name.lower() == "authorization") and value[:1] != "/":
            values.add(value.removeprefix("Bearer "))
        values.update(_URL_PASSWORD.findall(value))
    return values


def without_key(prompt: str, secrets: Secrets) -> str:
    """No task needs its run's key. Any other value may be there on purpose, and so stays."""
    key = secrets.api_key or ""
    return prompt.replace(key, MASK) if len(key) >= _SHORTEST_KEY else prompt


class Masker:
    def __init__(self, values: Iterable[str]) -> None:
        self._values: list[str] = []
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        # Line by line as well, because tools put numbers and names between a file's lines.
        pieces = (piece for value in values for piece in (value, *value.splitlines()))
        found = {*self._values, *(piece for piece in pieces if len(piece) >= _SHORTEST)}
        self._values = sorted(found, key=len, reverse=True)

    def mask(self, value: Any) -> Any:
        """`value`, a string or any JSON, with every secret replaced."""
        if isinstance(value, str):
            for secret in self._values:
                value = value.replace(secret, MASK)
        elif isinstance(value, list | tuple):
            return [self.mask(item) for item in value]
        elif isinstance(value, dict):
            return {self.mask(key): self.mask(item) for key, item in value.items()}
        return value

    def split(self, text: str) -> tuple[str, str]:
        """Mask part of a stream: what is safe to pass on, and an end that may begin a secret."""
        text = self.mask(text)
        cut = len(text)
        for secret in self._values:
            start = text.find(secret[0], max(len(text) - len(secret) + 1, 0))
            while start >= 0 and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            cut = min(cut, start) if start >= 0 else cut
        return text[:cut], text[cut:]
