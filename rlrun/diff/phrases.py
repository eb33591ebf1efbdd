"""Put what two runs showed into the words of a `CaseDiff`."""

import math
from dataclasses import replace

import numpy as np

from rlrun.diff.compare import kinks
from rlrun.diff.distance import ROUNDING, error, overall_error
from rlrun.diff.edits import shown
from rlrun.diff.outcome import Contrast, Outcome
from rlrun.diff.recording import GRADIENT, OF_OPTIMISERS, REWARD, SAMPLES, STAGES, WEIGHTS, Event
from rlrun.diff.result import CaseDiff, DiffVerdict, Suspect
from rlrun.diff.search import Culprits

_SHOWN_VALUES = 6
_SHOWN_SUSPECTS = 10
_LONGEST_CODE = 1000  # characters


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _crash(outcome: Outcome) -> str:
    place = f", at {outcome.crashed_at}" if outcome.crashed_at else ""
    return f"{outcome.label}: {(outcome.trouble or '').rstrip('.')}{place}. See: {outcome.log}"


def no_difference(contrast: Contrast) -> CaseDiff:
    old, new = contrast.old, contrast.new
    steps, updates = min(old.recording.steps, new.recording.steps), min(old.recording.updates, new.recording.updates)
    if old.trouble:
        return CaseDiff(verdict="inconclusive", reason=_crash(old))
    if new.trouble:
        return CaseDiff(verdict="different", reason=_crash(new), stage="crash", step=steps, update=updates)
    if not updates and (contrast.rule.optimisers_only or not steps):
        reason = (
            "rlrun saw no step of a Gymnasium environment or of a torch optimiser, so there was nothing to compare. "
            f"`rlrun release-check` compares any program by its scores. See: {new.log}"
        )
        return CaseDiff(verdict="inconclusive", reason=reason)
    reach = f"{_counted(updates, 'update')} and {_counted(steps, 'environment step')}"
    reason = f"Every value is the same in {'the whole run of' if old.finished else 'the first'} {reach}."
    if not steps:
        reason += " rlrun saw no Gymnasium environment, and compared only weights and gradients."
    elif not old.recording.of_optimisers.any():
        reason += " rlrun saw no torch optimiser, so a change in learning shows only once it changes an action."
    elif not updates:
        reason += " No update was made, so learning was not compared." + " Raise --steps." * (not old.finished)
    return CaseDiff(verdict="identical", reason=reason, step=steps, update=updates)


def only_rounding(first: Contrast, followed: Contrast) -> CaseDiff:
    rest = no_difference(followed)
    if rest.verdict != "identical":
        return rest
    reach = rest.reason.replace(
        "Every value is the same", f"No error grows beyond rounding (a relative {ROUNDING:.0e})"
    )
    if errors := kinks(followed.old.recording, followed.new.recording):
        reach += (
            f" The exception is {_counted(len(errors), 'gradient')}, off by up to {max(errors):.1g} with the loss "
            "unchanged, as when rounding tips a sample over the kink of a ReLU or a clip."
        )
    return _at(first, "rounding", f"The two commits differ only by rounding. {_where(first)} {reach}")


def different(contrast: Contrast, culprits: Culprits | None = None) -> CaseDiff:
    crashed = contrast.only_new_crashed and contrast.events[1] is None
    reason = _where(contrast) + " Rounding cannot explain it." * contrast.rule.beyond_rounding
    result = _at(contrast, "different", _crash(contrast.new) if crashed else reason)
    result = replace(result, stage="crash", old_value=None, new_value=None) if crashed else result
    if culprits is None:
        return result
    suspects = []
    for edit in culprits.edits[:_SHOWN_SUSPECTS]:
        old, new = (code[:_LONGEST_CODE] for code in shown(edit))
        suspects.append(Suspect(file=edit.path, line=edit.line, function=edit.function, old=old, new=new))
    reason = result.reason + ("\n" if crashed else " ") + _cause(culprits)
    return replace(result, reason=reason, suspects=suspects, confirmed=culprits.confirmed and bool(suspects))


def _cause(culprits: Culprits) -> str:
    if not culprits.ran:
        return "No changed line had run by then."
    ran, count = f"{_counted(culprits.ran, 'changed statement')} had run by then.", len(culprits.edits)
    if not count:
        return f"{ran} The difference stays when they are undone, so the cause is elsewhere."
    if not culprits.confirmed:
        return f"{ran} Undoing some of them did not single one out, so the lines below are only candidates."
    more = f" The likeliest {_SHOWN_SUSPECTS} are shown." * (count > _SHOWN_SUSPECTS)
    return f"{ran} Undoing the {'one' if count == 1 else count} below removes the difference.{more}"


def unrepeatable(contrast: Contrast) -> CaseDiff:
    if overall_error(*contrast.events) <= ROUNDING:
        cause = "Threads, some CUDA kernels and machines of different kinds round differently from run to run."
    else:
        cause = "Usually a generator or an environment is not seeded; `rlrun probe --only seeding` checks for that."
    reason = f"Two runs of {contrast.old.label} differ from each other. {_where(contrast)} {cause}"
    return _at(contrast, "unrepeatable", reason)


def did_not_recur(contrast: Contrast) -> CaseDiff:
    first = different(contrast)
    return replace(
        first,
        verdict="unrepeatable",
        reason=f"The commits differed once, and not when they were run again. {first.reason}",
    )


def without_environments(result: CaseDiff, unrepeated: CaseDiff) -> CaseDiff:
    note = (
        f"Only weights and gradients were compared, since an environment's {unrepeated.stage} at step "
        f"{unrepeated.step:,} differs between two runs of one commit. That is usual for an evaluation without a seed."
    )
    return replace(result, reason=f"{result.reason} {note}", optimisers_only=True)


def _moment(contrast: Contrast) -> tuple[int, int]:
    steps, updates = contrast.moment
    return steps, updates + (contrast.stage == GRADIENT)


def _where(contrast: Contrast) -> str:
    (steps, updates), (old, new) = _moment(contrast), contrast.events
    if contrast.stage == WEIGHTS:
        place = "the first weights"
    elif contrast.stage in OF_OPTIMISERS:
        place = f"the {STAGES[contrast.stage]} of update {updates:,}, after {_counted(steps, 'environment step')}"
    elif steps:
        place = f"the {STAGES[contrast.stage]} of step {steps:,}, after {_counted(updates, 'update')}"
    else:
        place = "the first observation"
    if old is None or new is None:
        return f"Only {(contrast.old if old else contrast.new).label} has {place}."
    size = f", with a relative error of {relative:.1g}" if math.isfinite(relative := error(old, new)) else ""
    return f"The first difference is in {place}{size * (not old.is_whole or relative < 0.01)}."


def _at(contrast: Contrast, verdict: DiffVerdict, reason: str) -> CaseDiff:
    (steps, updates), (old, new) = _moment(contrast), contrast.events
    values = {"old_value": _value(old, new), "new_value": _value(new, old)}
    return CaseDiff(verdict=verdict, reason=reason, stage=STAGES[contrast.stage], step=steps, update=updates, **values)  # type: ignore[arg-type]


def _value(event: Event | None, other: Event | None) -> str:
    """A small array in full. Of a large one, the norm and the known element that differs most."""
    if event is None:
        return "none"
    overall = overall_error(event, other)
    digits = 17 if overall < 1e-8 else 9 if overall < 1e-3 else 5
    kind = "" if other is None or other.stage == event.stage else f"{STAGES[event.stage]} "
    if event.stage == REWARD and event.size == 3:
        reward, terminated, truncated = event.values
        return f"{kind}{reward:.{digits}g}{', terminated' * bool(terminated)}{', truncated' * bool(truncated)}"
    if event.size <= _SHOWN_VALUES:
        numbers = ", ".join(f"{it:.{digits}g}" for it in event.values)
        return kind + (numbers if event.size == 1 else f"[{numbers}]")
    text = f"{kind}{event.size:,} values of norm {event.norm:.{digits}g}"
    if other is None or other.size != event.size:
        return text
    known = event.size if event.is_whole else SAMPLES
    with np.errstate(invalid="ignore"):
        gaps = np.abs(event.values[:known] - other.values[:known])
    place = int(gaps.argmax())
    return f"{text}; [{place * event.size // known}] is {event.values[place]:.{digits}g}" if gaps.any() else text
