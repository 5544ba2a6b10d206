"""Tools made from typed functions. The annotations give the schema, and check the input."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, overload

import msgspec

from clined.agent.extension import schema_of
from clined.core.errors import ToolError, UsageError
from clined.core.messages import Json
from clined.sdk.callbacks import Runner
from clined.sdk.lending import ToolContext

P = ParamSpec("P")
R = TypeVar("R")


class FunctionTool(Generic[P, R]):
    """It can still be called like the function."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
        ends_run: bool = False,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name = name or function.__name__
        self.description = description or inspect.getdoc(function) or self.name
        self.read_only, self.ends_run = read_only, ends_run
        self._contexts: list[str] = []
        hints = typing.get_type_hints(function, include_extras=True)
        fields: list[Any] = []
        for key, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise UsageError(f"tool {self.name}: a model can only fill named parameters")
            if hints.get(key) is ToolContext:
                self._contexts.append(key)
            elif parameter.default is parameter.empty:
                fields.append((key, hints.get(key, Any)))
            else:
                fields.append((key, hints.get(key, Any), parameter.default))
        try:
            self.input_type = msgspec.defstruct(
                "Input", fields, kw_only=True, forbid_unknown_fields=True
            )
            self.schema = schema_of(self.input_type)
        except (TypeError, RecursionError) as error:
            problem = str(error).partition("\n")[0]
            raise UsageError(f"tool {self.name}: a parameter is not JSON ({problem})") from None

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        return self.function(*arguments, **named)

    def serve(self, runner: Runner, input: Json, context: ToolContext) -> Any:
        """Call the function with a model's input, and return its result as JSON."""
        try:
            parsed = msgspec.convert(input, self.input_type, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"Invalid input for {self.name}: {error}") from None
        named = msgspec.structs.asdict(parsed) | dict.fromkeys(self._contexts, context)
        return msgspec.to_builtins(runner.call(self.function, **named), enc_hook=str)

    def declaration(self) -> Json:
        shape = {"name": self.name, "description": self.description, "inputSchema": self.schema}
        return shape | {"readOnly": self.read_only, "lifecycle": {"completesRun": self.ends_run}}


@overload
def tool(function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    ends_run: bool = False,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...


def tool(function: Callable[..., Any] | None = None, /, **traits: Any) -> Any:
    """Make a function, plain or async, into a tool. Its docstring is what the model reads."""
    if function is None:
        return functools.partial(FunctionTool, **traits)
    return FunctionTool(function, **traits)


def as_tool(function: Callable[..., Any]) -> FunctionTool[..., Any]:
    return function if isinstance(function, FunctionTool) else FunctionTool(function)
