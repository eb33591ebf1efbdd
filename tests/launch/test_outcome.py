import pytest

from rlrun.launch.outcome import Ending, judge, last_words


@pytest.mark.parametrize(
    ("ending", "resumable", "state"),
    [
        (Ending(0), False, "finished"),
        (Ending(0, stopped_for="signal"), True, "finished"),
        (Ending(0, stopped_for="signal"), False, "cancelled"),
        (Ending(0, stopped_for="timeout"), False, "failed"),
        (Ending(3), True, "lost"),
        (Ending(3), False, "failed"),
        (Ending(-9), False, "lost"),
        (Ending(-9, oom_killed=True), False, "out_of_memory"),
        (Ending(-11, oom_killed=True), False, "failed"),
        (Ending(1, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"), True, "out_of_memory"),
        (Ending(1, "MemoryError\nretrying with less\nValueError: bad shape"), True, "failed"),
    ],
)
def test_an_ending_gives_its_state(ending, resumable, state):
    assert judge(ending, resumable)[0] == state


def test_the_cause_is_the_error_and_not_the_farewell_after_it():
    assert last_words("Traceback:\n  File x\nKeyError: 'lr'\nwandb: run saved") == "KeyError: 'lr'"
    assert last_words("step 1\nstep 2") == "step 2"
