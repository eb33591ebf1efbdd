"""Compare two releases by what a user calls them: a recorded tag, a record file or a CSV file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlrun.git import repository_root
from rlrun.release.check.explain import explain
from rlrun.release.record.json_format import read_record
from rlrun.release.record.model import Record
from rlrun.release.record.store import Store, is_tag
from rlrun.release.scores.csv_record import COLUMNS, column_names, read_scores
from rlrun.release.verdict.stored import compare


def compare_sources(old: str, new: str, columns: str | Sequence[str] | None = None) -> Record:
    """`columns` are a CSV file's names for the case, the seed, the score and optionally the seconds."""
    names = column_names(COLUMNS if columns is None else columns)
    root = repository_root(Path.cwd())
    before, after = (_read(source, Store((root or Path.cwd()) / "releases"), names) for source in (old, new))
    olds, news = ([name for name, case in side.cases.items() if not case.probes] for side in (before, after))
    if not names[0] and len(olds) == len(news) == 1:  # a table's one case takes the other side's name
        name = next((name for name in (*news, *olds) if name != names[2]), names[2])
        before, after = (
            replace(side, cases={own if case.probes else name: case for own, case in side.cases.items()})
            for side in (before, after)
        )
    record = explain(compare(before, after), [before], root)
    from_tables = [note for side in (before, after) if side.created is None for note in side.notes]
    return replace(record, notes=[*record.notes, *from_tables])


def _read(source: str, store: Store, columns: Sequence[str]) -> Record:
    path = Path(source)
    if source in store.tags():
        return store.load(source)
    if path.suffix.lower() == ".json":
        return read_record(path)
    if not is_tag(source) or path.suffix.lower() in (".csv", ".tsv") or path.exists():
        return read_scores(path, columns)
    return store.load(source)
