from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, argument, option
from rlrun.report.console import show_json

_SOURCE = "A recorded tag, a record file, or a CSV file with a row for each run."
_COLUMNS = (
    "A CSV file's names for these columns; a fourth names the seconds. Leave a name empty if there is no such column, "
    "and join several for the case with +. Default: case,seed,score."
)


def command(
    old: Annotated[str, argument("OLD", _SOURCE)],
    new: Annotated[str, argument("NEW", "The release to judge, in any of the forms of OLD.")],
    strict: Annotated[bool, typer.Option("--strict", help="Exit 3 if any case has no clear verdict.")] = False,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the verdict as Markdown.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the verdict as JUnit XML.")] = None,
    as_json: AsJson = False,
    columns: Annotated[str | None, option("--columns", "CASE,SEED,SCORE", _COLUMNS)] = None,
) -> None:
    """Judge stored scores, without running anything.

    Example: rlrun compare v0.3 v0.4
    """
    from rlrun.release.check.load import compare_sources
    from rlrun.release.record.json_format import to_json
    from rlrun.release.verdict.conclusion import exit_code
    from rlrun.report.record.junit import junit as as_junit
    from rlrun.report.record.markdown import markdown as as_markdown
    from rlrun.report.record.terminal import show_record
    from rlrun.runs.files import require_writable, write_output

    require_writable(markdown, "--markdown", make_folders=True)
    require_writable(junit, "--junit", make_folders=True)
    record = compare_sources(old, new, columns)
    if markdown:
        write_output(markdown, as_markdown(record))
    if junit:
        write_output(junit, as_junit(record, strict))
    if as_json:
        show_json(to_json(record))
    else:
        show_record(record)
    raise typer.Exit(exit_code(record, strict))
