from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from clined.hub.fairness import FairQueue
from tests.support.model import say, shell
from tests.support.world import until


def drain(queue):
    return [queue.take() for _ in range(len(queue))]


def test_groups_take_turns_at_each_level():
    queue = FairQueue()
    for name in ("ax1", "ax2", "ax3", "ay1", "bx1", "bx2", "cx1"):
        queue.add(name, name[0], name[1])
    queue.discard("cx1")
    assert drain(queue) == ["ax1", "bx1", "ay1", "bx2", "ax2", "ax3"]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xy")), max_size=30))
def test_all_are_served_once_in_order_and_no_group_gets_two_turns_ahead(groups):
    queue, left, served = FairQueue(), Counter(outer for outer, _ in groups), Counter()
    for number, path in enumerate(groups):
        queue.add(str(number), *path)
    order = [int(name) for name in drain(queue)]
    assert sorted(order) == list(range(len(groups)))
    for path in set(groups):
        own = [number for number in order if groups[number] == path]
        assert own == sorted(own)
    for number in order:
        outer = groups[number][0]
        assert served[outer] == min(served[waiting] for waiting in +left)
        served[outer] += 1
        left[outer] -= 1


def test_a_batch_does_not_keep_another_workspace_waiting(world, tmp_path):
    world.write_settings("clined.toml", "[hub]\nmax_spokes = 1")

    def start(name, *flags):
        work = f"cd {world.workspace}; echo {name} >>order; until [ -e go ]; do sleep 0.02; done"
        return world.zen(*world.scripted(shell(work), say("Done.")), *flags, "Work.")

    batch = [start("batch") for _ in range(4)]
    (tmp_path / "other").mkdir()
    start("other", "-c", tmp_path / "other")
    until(lambda: world.words("order"))
    assert Counter(row["state"] for row in world.json("ps")) == {"running": 1, "queued": 4}
    (world.workspace / "go").touch()
    world.run("wait", batch[-1])
    assert world.words("order") == ["batch", "batch", "other", "batch", "batch"]
