"""Run the first seed of each case before the others, so that a case which cannot run costs one run and not all."""

from collections.abc import Callable, Iterator, Sequence

from rlrun.release.record.model import Trial, finished_scores
from rlrun.release.verdict.blame import cannot_run
from rlrun.release.verdict.protocol import Request

Known = Callable[[Request], list[Trial]]  # the trials so far of a request's case and release

_MOST_CANARIES = 2


def _firsts(requests: Sequence[Request]) -> list[Request]:
    return list({(it.revision, it.case): it for it in reversed(requests)}.values())[::-1]


def local_waves(requests: Sequence[Request], known: Known, width: int) -> Iterator[list[Request]]:
    """Batches to run one after another, `width` runs at a time. Requests that are never yielded cannot run."""
    waiting = list(requests)
    while waiting:
        in_doubt = [it for it in waiting if not finished_scores(known(it)) and len(known(it)) < _MOST_CANARIES]
        held = set(in_doubt) - set(_firsts(in_doubt))
        # Cores that would stand idle in some round take further seeds now, so that canaries add no round.
        early = sorted(held, key=lambda it: (it.index, it.case, it.revision.tag))[: len(held) % width]
        held -= set(early)
        yield [it for it in waiting if it not in held]
        waiting = [it for it in waiting if it in held and not cannot_run(known(it))]


def slurm_waves(requests: Sequence[Request], known: Known) -> Iterator[list[Request]]:
    """Each batch is a wait in the queue, so a case gets one canary, and goes on only if that gives a score."""
    canaries = _firsts([it for it in requests if not finished_scores(known(it))])
    yield canaries
    yield [it for it in requests if it not in canaries and finished_scores(known(it))]
