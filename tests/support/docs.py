"""Read the manual's pages, and run their commands as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.program import CHECKOUT

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.rglob("*.md"))]
_FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    """The code of a page, which is named from docs/."""
    return [code for _, kind, code in _FENCE.findall((DOCS / page).read_text()) if kind == language]


def prose(page):
    return _FENCE.sub("", (DOCS / page).read_text())


def run_guide(page, cwd=".", **variables):
    """Type a page's `sh` blocks into one shell, and return all that it printed.

    Each command has to exit with 0, or with N if its comment ends in "exits N". A command that needs the network or
    hours goes in a `bash` block, whose options are checked but which is not run.
    """
    script = "\n".join(blocks(page, "sh"))
    script = re.sub(r"^(.*?)\s+#.*exits (\d)$", r"code=0; \1 || code=$?; test $code = \2", script, flags=re.MULTILINE)
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables.get('PATH', os.environ['PATH'])}"
    done = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", script],
        cwd=cwd,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert script and done.returncode == 0, done.stdout
    return "\n".join(line for line in done.stdout.splitlines() if not line.startswith("+ "))
