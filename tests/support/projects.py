"""Small repositories for `rlrun init`."""

import subprocess
import textwrap
from pathlib import Path


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))


def git(*arguments):
    return subprocess.check_output(["git", *arguments], text=True).strip()


def commit(files):
    """Commit these files alone, and return the commit."""
    write(files)
    git("init", "-q", "-b", "main")
    git("add", *files)
    git("commit", "-qm", "A change")
    return git("rev-parse", "HEAD")
