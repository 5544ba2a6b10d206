"""A session's settings as an editor's modes and options."""

from acp import schema

from clined.core.errors import UsageError
from clined.core.messages import Json
from clined.core.spec import RunSpec

_MODES = {"plan": "Investigate without changing files", "act": "Use all tools"}
_APPROVALS = {"false": "Ask before each tool", "true": "Run tools without asking"}


def _modes(spec: RunSpec) -> dict[str, str]:
    return _MODES | ({"yolo": "Act alone, without questions"} if spec.mode == "yolo" else {})


def modes(spec: RunSpec) -> schema.SessionModeState:
    available = [
        schema.SessionMode(id=mode, name=mode.title(), description=about)
        for mode, about in _modes(spec).items()
    ]
    return schema.SessionModeState(current_mode_id=spec.mode, available_modes=available)


def options(spec: RunSpec) -> list[schema.SessionConfigOptionSelect]:
    rows = (
        ("mode", "Mode", "mode", spec.mode, {mode: mode.title() for mode in _modes(spec)}),
        ("provider", "Provider", None, spec.provider, {spec.provider: spec.provider}),
        ("model", "Model", "model", spec.model, {spec.model: spec.model}),
        ("auto_approve", "Approvals", None, str(spec.auto_approve).lower(), _APPROVALS),
    )
    return [
        schema.SessionConfigOptionSelect(
            id=option,
            name=name,
            category=category,
            current_value=current,
            options=[
                schema.SessionConfigSelectOption(value=value, name=label)
                for value, label in choices.items()
            ],
        )
        for option, name, category, current, choices in rows
    ]


def change(option: str, value: str | bool) -> Json:
    """The run options that an editor's choice stands for."""
    if option in ("mode", "provider", "model"):
        return {option: str(value)}
    if option == "auto_approve" and (choice := str(value).lower()) in _APPROVALS:
        return {option: choice == "true"}
    raise UsageError(f"{option!r} cannot be {value!r}: choose among the session's configOptions")
