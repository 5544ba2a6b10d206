from clined.cli.terminal.gate import QUIET_SECONDS, Gate
from clined.core.events.run import ApprovalRequested

REQUEST = ApprovalRequested("a", "c", "run_commands", {}, 1)


def test_a_request_is_asked_only_once_the_keyboard_has_rested():
    gate = Gate()
    gate.show(REQUEST, 0)
    for tenth in range(50):
        gate.update(tenth / 10, typing=False)
        gate.key_pressed(tenth / 10)
        assert gate.asking is None
    gate.update(5 + QUIET_SECONDS, typing=False)
    assert gate.asking == REQUEST


def test_a_draft_is_never_turned_into_an_answer():
    gate = Gate()
    gate.show(REQUEST, 0)
    gate.update(3600, typing=True)
    assert gate.asking is None
