"""A mock model that plays several agents, told apart by the role in their system prompts."""

import json
import re

from tests.support.model import Reply, call, say


def role(name):
    return f"Play the part of <{name}>."


def spawn(name, task="do your part"):
    return "spawn_agent", {"systemPrompt": role(name), "task": task}


def hire(name, **more):
    return "team_spawn_teammate", {"agentId": name, "rolePrompt": role(name), **more}


def start(name, mode="async", **more):
    return "team_run_task", {"agentId": name, "task": "do your part", "runMode": mode, **more}


def task(action, **more):
    return "team_task", {"action": action, **more}


def mail(to, body):
    return "team_send_message", {"toAgentId": to, "subject": "news", "body": body}


def calls(*uses):
    return Reply(calls=list(uses))


WAIT = call("team_await_runs")


def player(body):
    found = re.search(r"Play the part of <(\w+)>", json.dumps(body["system"]))
    return found[1] if found else "lead"


def cast(model, **parts):
    """A part is a list of replies, after which it says that it is done, or a function."""

    def reply(body):
        part = parts.get(name := player(body), [])
        if callable(part):
            return part(body)
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        return part[turn] if turn < len(part) else say(f"{name} is done")

    model.script = reply


def requests_of(model, name):
    return [body for body in list(model.requests) if player(body) == name]


def tools_of(model, name, request=-1):
    return {tool["name"] for tool in requests_of(model, name)[request]["tools"]}


def heard(model, name):
    """All that is in an agent's latest request, apart from its own words."""
    messages = requests_of(model, name)[-1]["messages"]
    return json.dumps([message for message in messages if message["role"] == "user"])


def children(world, session):
    return [event.child_id for event in world.events(session, "child.started")]


def reasons(world, session):
    return [event.reason for event in world.events(session, "run.ended")]
