"""Sub-agents and teams at work, and what must hold for them afterwards."""

from collections import Counter


def use(name, **input):
    return {"name": name, "input": input}


def turn(agent, *tools):
    return {"agent": agent, "tools": list(tools)}


def idle(agent):
    """How often mail and reports wake an agent depends on timing."""
    return [{"agent": agent, "text": "nothing more"}] * 12


def subagent(random, effect):
    work = [turn("agent *", use("run_commands", commands=[effect()])) for _ in range(2)]
    flags = random.choice([[], ["--zen", "--auto-approve", "false"]])
    spawn = turn("", use("spawn_agent", systemPrompt="Help.", task="work"))
    return flags, [spawn, *idle(""), *work, *idle("agent *")]


def team(random, effect):
    """Each teammate goes for both tasks, works, and writes to the next."""
    names = ["a", "b", "c"]
    turns = [
        turn("", *(use("team_spawn_teammate", agentId=name, rolePrompt="Help.") for name in names)),
        turn(
            "",
            use("team_task", action="create", title="one"),
            use("team_task", action="create", title="two", dependsOn=["task_0001"]),
            *(use("team_run_task", agentId=name, task="work", runMode="async") for name in names),
        ),
        *([turn("", use("team_await_runs"))] if random.random() < 0.5 else []),
        *idle(""),
    ]
    for name, reader in zip(names, ["b", "lead", "a"], strict=True):
        moves = [
            use("team_task", action=action, taskId=task)
            for task in ("task_0001", "task_0002")
            for action in ("claim", "complete")
        ]
        send = use("team_send_message", toAgentId=reader, subject="done", body="over to you")
        work = use("run_commands", commands=[effect()])
        turns += [turn(name, moves[0], work), turn(name, *moves[1:], send), *idle(name)]
    return [], turns


def audit_teams(records):
    """No task is claimed twice, no child spawned twice, and no mail lost or repeated."""
    parents, holders = {}, {}
    started, ended, sent, delivered, members = (Counter() for _ in range(5))
    prompts, completed = {}, set()
    for record in records:
        event, stream = record.event, record.stream
        heard = None
        match event.kind:
            case "session.created" if event.parent_id:
                parents[stream] = event.parent_id
                members[event.parent_id, event.metadata["agentId"]] += 1
            case "child.started":
                started[event.child_id] += 1
            case "child.ended":
                ended[event.child_id] += 1
            case "team.task_moved":
                assert event.status != "in_progress" or not holders.get((stream, event.task_id))
                holders[stream, event.task_id] = event.assignee
            case "team.mail_sent":
                sent[stream, event.mail_id] += 1
            case "prompt.accepted":
                prompts[stream, event.run_id] = event.text
            case "run.started" | "prompt.joined":
                heard = prompts[stream, event.run_id]
            case "run.ended" if event.reason == "completed":
                completed.add(stream)
        for words in (heard or "").split("[Team mail ")[1:]:
            delivered[parents.get(stream, stream), words.split()[0]] += 1
    assert started == ended
    assert set(members.values()) <= {1}
    assert not delivered - sent
    assert not [key for key in sent - delivered if key[0] in completed]
