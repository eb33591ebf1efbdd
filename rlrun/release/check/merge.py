"""What a tag's record becomes when the tag is checked again."""

from collections.abc import Callable
from dataclasses import replace

from rlrun.release.record.model import CaseResult, Pooled, Record, suite_settings
from rlrun.release.record.store import Store
from rlrun.release.trials.conditions import recorded_overrides
from rlrun.release.verdict.conclusion import conclude

_FAILED_BEFORE = "An earlier check of this same code failed"


def save_merged(store: Store, record: Record, summary: Callable[[Record], str], only: bool = False) -> Record:
    """Store `record`, with what still stands of the tag's earlier record. With `only`, its other cases stay."""

    def merge(earlier: Record, later: Record) -> Record:
        later = with_earlier_failures(earlier, later)
        return merged(earlier, later) if only else later

    return store.save(record, summary, merge)


def _same_release(earlier: Record, later: Record, name: str) -> bool:
    one, other = earlier.cases[name], later.cases[name]
    a, b = one.code, other.code
    same_commit = a.commit is not None and a.commit == b.commit and not (a.dirty or b.dirty)
    same_files = earlier.code_hash and earlier.code_hash == later.code_hash and name not in earlier.unchecked
    same_code = same_commit or same_files or (a.snapshot is not None and a.snapshot == b.snapshot)
    asked = [(suite_settings(it.conditions.settings), recorded_overrides(it.conditions)) for it in (one, other)]
    return same_code and asked[0] == asked[1]


def _with_crashes(case: CaseResult, earlier: CaseResult) -> CaseResult:
    """`case`, with the crashes of the same seeds in other folders, as before --fresh. A folder keeps its own."""
    before = {trial.index: trial for trial in earlier.trials}
    trials = []
    for trial in case.trials:
        old = before.get(trial.index, trial)
        if old.folder == trial.folder:
            crashes = max(old.crashes, trial.crashes, key=len)
        else:
            crashes = [*old.crashes, *[old.error or "no cause was recorded"] * (old.status == "failed"), *trial.crashes]
        trials.append(replace(trial, crashes=crashes))
    return replace(case, trials=trials)


def with_earlier_failures(earlier: Record, later: Record) -> Record:
    """`later`, where fewer runs clear nothing that failed on the same code, and other such failures are noted."""
    same = {
        name: case
        for name, case in earlier.cases.items()
        if name in later.cases and later.cases[name].ran and _same_release(earlier, later, name)
    }
    if not same:
        return later
    fewer = [name for name, case in same.items() if len(later.cases[name].trials) < len(case.trials)]
    gone = [name for name, case in same.items() if case.fails and not later.cases[name].fails]
    if earlier.baseline != later.baseline:  # only a crash or a missed floor answers the new question
        fewer = [name for name in fewer if same[name].verdict == "failed"]
    stand = {name: same[name] for name in gone if name in fewer}
    pools = {
        field: before
        for field in ("pooled", "pooled_reference")
        if (before := getattr(earlier, field)) and before.verdict == "regressed" and set(before.cases) & set(fewer)
    }
    notes = [note for note in earlier.notes if note.startswith(_FAILED_BEFORE)]
    if stand or pools:
        stand |= {name: same[name] for pooled in pools.values() for name in pooled.cases if name in fewer}
        seeds = max(len(case.trials) for case in stand.values())
        notes.append(
            "A check with fewer seeds cannot overturn a failure, so the earlier results stand for: "
            f"{', '.join(stand)}. To check them again, pass --seeds {seeds}."
        )
    if later.budget is not None and earlier.baseline == later.baseline:
        unsettled = {name: same[name] for name in gone if name not in stand and later.cases[name].unsettled}
        untested = {
            field: before
            for field in ("pooled", "pooled_reference")
            if (before := getattr(earlier, field)) and before.verdict == "regressed" and set(before.cases) & set(same)
            if (after := getattr(later, field)) and after.verdict == "incomplete"
        }
        stand, pools = stand | unsettled, pools | untested
        if names := [*unsettled, *["the drop that many cases share"] * bool(untested)]:
            notes.append(
                "A check cut short by its budget cannot overturn a failure, so the earlier results stand for: "
                f"{', '.join(names)}. To check them again, leave out --budget."
            )
    if cleared := [name for name in gone if name not in stand]:
        notes.append(f"{_FAILED_BEFORE} in {', '.join(cleared)}. Its record is in releases/replaced/.")
    cases = later.cases | {name: _with_crashes(later.cases[name], case) for name, case in same.items()} | stand
    return conclude(replace(later, cases=cases, notes=later.notes + notes, **pools))


def merged(earlier: Record, later: Record) -> Record:
    """`later`, with the cases that only `earlier` has. Those of other code or baselines stay unchecked."""
    checked = {name: case for name, case in later.cases.items() if case.ran}
    kept = {name: case for name, case in earlier.cases.items() if case.ran and name not in checked}
    revisions = {case.code for case in checked.values()}
    # Probes need no baseline, so another one does not outdate them.
    compared = [name for name, case in kept.items() if not case.probes and earlier.baseline != later.baseline]
    outdated = {*earlier.unchecked, *compared}
    stale = [name for name, case in kept.items() if case.code not in revisions or name in outdated]
    notes = [f"Kept from a check of other code, or against another baseline: {', '.join(stale)}."] if stale else []

    def pooled(before: Pooled | None, after: Pooled | None) -> Pooled | None:
        """A few cases cannot clear a drop that many shared."""
        if before is None or checked.keys() >= set(before.cases):
            return after
        return after if after and after.verdict != "pass" and before.verdict != "regressed" else before

    return conclude(
        replace(
            later,
            cases=later.cases | kept,
            pooled=pooled(earlier.pooled, later.pooled),
            pooled_reference=pooled(earlier.pooled_reference, later.pooled_reference),
            unchecked=[name for name in later.unchecked if name not in kept and name not in stale] + stale,
            notes=later.notes + notes,
            bench=later.bench or (None if stale else earlier.bench),
        )
    )
