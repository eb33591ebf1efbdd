from pathlib import Path
from typing import Annotated

from rlrun.cli.options import option
from rlrun.errors import UsageError


def command(
    script: Annotated[Path | None, option("--script", "FILE", "The training script. Default: the likeliest.")] = None,
    force: Annotated[bool, option("--force", None, "Replace the two files if they exist.")] = False,
) -> None:
    """Write a commented suite and a GitHub Actions workflow for this repository.

    Example: rlrun init --script scripts/train.py
    """
    from rlrun.report.console import stdout
    from rlrun.runs.provenance import repository_root
    from rlrun.scaffold.scripts import find_script, read_script
    from rlrun.scaffold.writing import SUITE, scaffold

    root = repository_root(Path.cwd()) or Path.cwd()
    if script is None:
        found = find_script(root)
    elif not (script.resolve().is_relative_to(root) and (found := read_script(script.resolve(), root))):
        raise UsageError(f"--script {script}: name a Python file under {root}.")
    written = scaffold(root, found, force)
    for name, is_new in written.items():
        stdout.print(f"{'wrote' if is_new else 'kept '}  {root / name}")
    if found and written[SUITE]:
        stdout.print(
            f"The suite runs {found.path}" + (f", and reads its score from {found.score_from}." if found.score else ".")
        )
    steps = [
        "git init, and commit: a check runs the code of commits" * (repository_root(root) is None),
        f"Fill in the lines marked EDIT in {SUITE}"
        * (written[SUITE] and not (found and found.score and not found.unknown)),
        "Add runs/ to .gitignore, and commit releases/",
        "rlrun release-check --tag v0.1                  # record today's scores",
        "rlrun release-check --tag v0.2                  # later: judge the changes since",
        "rlrun bisect --good REF --bad HEAD --case CASE  # if it fails: find the commit",
    ]
    stdout.print("\n  ".join(["Next:", *filter(None, steps)]))
