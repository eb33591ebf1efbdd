"""Compare two releases by what a user calls them: a recorded tag, a record file or a CSV file."""

from pathlib import Path

from rlrun.release.changes import explain
from rlrun.release.compare import compare
from rlrun.release.record import Record
from rlrun.release.score_files import read_scores
from rlrun.release.serial import read_record
from rlrun.release.storage import Store, is_tag
from rlrun.runs.provenance import repository_root


def compare_sources(old: str, new: str) -> Record:
    root = repository_root(Path.cwd())
    before, after = (_read(source, Store((root or Path.cwd()) / "releases")) for source in (old, new))
    return explain(compare(before, after), [before], root)


def _read(source: str, store: Store) -> Record:
    path = Path(source)
    if source in store.tags():
        return store.load(source)
    if path.suffix.lower() == ".json":
        return read_record(path)
    if not is_tag(source) or path.suffix.lower() in (".csv", ".tsv") or path.exists():
        return read_scores(path)
    return store.load(source)
