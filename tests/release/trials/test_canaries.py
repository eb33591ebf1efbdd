import pytest

from rlrun.release.record.model import Revision, Trial
from rlrun.release.trials.canaries import local_waves
from rlrun.release.verdict.protocol import Request


@pytest.mark.parametrize("width", [1, 2, 3, 4, 16])
def test_canaries_add_no_round_of_runs(width):
    requests, done = [Request(Revision(tag="v1"), "a", index) for index in range(10)], []
    rounds = 0
    for wave in local_waves(requests, lambda _, known=done: known, width):
        done += [Trial(index=request.index, score=1.0) for request in wave]
        rounds += -(-len(wave) // width)
    assert (rounds, sorted(trial.index for trial in done)) == (-(-10 // width), list(range(10)))
