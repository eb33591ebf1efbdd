from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlrun.cli.options import AsJson
from rlrun.errors import UsageError
from rlrun.report.console import show_json

if TYPE_CHECKING:
    from rlrun.release.record import Record

_SOURCE = "A recorded tag, a record file, or a CSV file with the columns case, seed, score and optionally seconds."


def command(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_SOURCE, show_default=False)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same, for the release to judge.", show_default=False)],
    strict: Annotated[bool, typer.Option("--strict", help="Exit 3 if a verdict is inconclusive.")] = False,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the verdict as Markdown.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the verdict as JUnit XML.")] = None,
    as_json: AsJson = False,
) -> None:
    """Judge stored scores, without running anything.

    Example: rlrun compare v0.3 v0.4
    """
    from rlrun.release.changes import explain
    from rlrun.release.compare import compare
    from rlrun.release.conclusion import exit_code
    from rlrun.release.serial import to_json
    from rlrun.report.junit import junit as as_junit
    from rlrun.report.markdown import markdown as as_markdown
    from rlrun.report.terminal import show_record
    from rlrun.runs.provenance import repository_root

    root = repository_root(Path.cwd())
    before, after = (_read(source, (root or Path.cwd()) / "releases") for source in (old, new))
    record = explain(compare(before, after), [before], root)
    if markdown:
        _write(markdown, as_markdown(record))
    if junit:
        _write(junit, as_junit(record, strict))
    if as_json:
        show_json(to_json(record))
    else:
        show_record(record)
    raise typer.Exit(exit_code(record, strict))


def _read(source: str, releases: Path) -> "Record":
    from rlrun.release.score_files import read_scores
    from rlrun.release.serial import read_record
    from rlrun.release.storage import Store, is_tag

    store, path = Store(releases), Path(source)
    if source in store.tags():
        return store.load(source)
    if path.suffix.lower() == ".json":
        return read_record(path)
    if not is_tag(source) or path.suffix.lower() in (".csv", ".tsv") or path.exists():
        return read_scores(path)
    return store.load(source)


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
