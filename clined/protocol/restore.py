"""Cline's checkpoints: one for each prompt that began a run, numbered from 1."""

from clined.core.messages import Image, Json, Message, Text


def points(messages: list[Message]) -> list[int]:
    """Where the prompts are. A client counts them in `session.messages` by the same rule."""
    return [
        place
        for place, message in enumerate(messages)
        if message.role == "user"
        and not message.aside
        and any(isinstance(block, Text | Image) for block in message.blocks)
    ]


def checkpoints(messages: list[Message]) -> list[Json]:
    return [
        {"ref": f"msg_{place}", "createdAt": messages[place].time, "runCount": count}
        for count, place in enumerate(points(messages), 1)
    ]


def with_checkpoints(snapshot: Json, messages: list[Message]) -> Json:
    history = checkpoints(messages)
    listed = {"history": history} | ({"latest": history[-1]} if history else {})
    metadata = snapshot["metadata"] | {"checkpoint": listed}
    return snapshot | {"checkpoint": {"enabled": True, **listed}, "metadata": metadata}
