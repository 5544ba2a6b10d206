"""Model providers. Each module has `connect(context)` and `warm_up()`, and is imported on use."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, cast

from clined.agent.extension import Context, Tool
from clined.core.errors import ConfigError
from clined.core.events.run import ReasoningStreamed, TextStreamed, UsageCharged
from clined.core.messages import Block, Message, Usage
from clined.core.providers import provider_info

# Hears the reply as it comes and, if the attempt fails, what it cost.
OnDelta = Callable[[TextStreamed | ReasoningStreamed | UsageCharged], None]


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool]
    cache: bool = True  # whether a later request will start the same way


@dataclass(frozen=True)
class Reply:
    blocks: Sequence[Block]
    stop_reason: str  # the provider's own word
    usage: Usage
    cut_short: bool = False  # worth asking the model to go on
    failure: str | None = None  # why the run cannot go on


class Provider(Protocol):
    def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        """Make one attempt. Raises `ModelError`, or `TransientModelError` if another may do."""

    def close(self) -> None: ...


class ProviderModule(Protocol):
    def connect(self, context: Context) -> Provider: ...

    def warm_up(self) -> None:
        """Do what a first call would, without a key or the network, for forks to inherit."""


def load(provider: str) -> ProviderModule:
    info = provider_info(provider)
    try:
        return cast(ProviderModule, importlib.import_module(f"{__name__}.{info.module}"))
    except ModuleNotFoundError as error:
        if not info.extra:
            raise
        cure = f"install it with `pip install 'clined[{info.extra}]'`"
        raise ConfigError(f"provider {provider} needs {error.name}: {cure}") from None
