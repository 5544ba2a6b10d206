"""What sessions do while processes are killed. To add a kind of work, add it to `WORKLOADS`.

A workload gets a random generator and `effect`, which makes a command that counts its own runs.
It returns the flags of a `clined` call and the turns of the script provider.
"""

from tests.chaos.team_workloads import subagent, team


def shell(*commands):
    return {"name": "run_commands", "input": {"commands": list(commands)}}


def streamed(words):
    return {"text": "word " * words, "delay": 0.004}


def steps(random, effect):
    turns = [streamed(5) | {"tools": [shell(effect())]} for _ in range(random.randint(2, 6))]
    return [], [*turns, streamed(20)]


def several_calls_a_turn(random, effect):
    turns = [{"tools": [shell(effect()) for _ in range(3)]} for _ in range(random.randint(1, 3))]
    return [], [*turns, streamed(3)]


def slow_tools_in_the_background(random, effect):
    turns = [{"tools": [shell(f"{effect()}; sleep {random.random() / 2:.2f}")]} for _ in range(3)]
    return ["--zen"], [*turns, streamed(3)]


def approvals(random, effect):
    turns = [{"tools": [shell(effect()), shell(effect())]} for _ in range(2)]
    return ["--zen", "--auto-approve", "false"], [*turns, streamed(3)]


def daemons(random, effect):
    turns = [{"tools": [shell(f"setsid sleep 9999 >/dev/null 2>&1 & {effect()}")]}]
    return [], [*turns, streamed(5) | {"tools": [shell(effect())]}, streamed(30)]


WORKLOADS = [steps, several_calls_a_turn, slow_tools_in_the_background, approvals, daemons]
WORKLOADS += [subagent, team]
