"""Fill in the templates, and write them without replacing anything unasked."""

import json
import re
from pathlib import Path

import jinja2

from rlrun.errors import UsageError
from rlrun.runs.files import write_output
from rlrun.scaffold.scripts import Script

SUITE = "rlrun-suite.yaml"
WORKFLOW = ".github/workflows/rlrun.yml"


def _word(text: str) -> str:
    """As one item of a YAML list."""
    return text if re.fullmatch(r"-{0,2}[\w./][\w./-]*", text) else json.dumps(text, ensure_ascii=False)


def scaffold(root: Path, script: Script | None, force: bool = False) -> dict[str, bool]:
    """Each file, and whether it was written. One that exists is kept, unless by `force`."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rlrun.scaffold"),
        variable_start_string="<<",  # both files have braces of their own
        variable_end_string=">>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    command = ["python", script.path, *script.arguments] if script else ["python", "train.py", "--seed", "{seed}"]
    if (root / "requirements.txt").exists():
        install = "-r requirements.txt"
    else:
        project = (root / "pyproject.toml").read_bytes() if (root / "pyproject.toml").is_file() else b""
        install = "." if b"[project]" in project or b"[build-system]" in project or (root / "setup.py").exists() else ""
    facts = {
        "script": script,
        "case": re.sub(r"\W+", "_", Path(script.path).stem) if script else "train",
        "command": ", ".join(map(_word, command)),
        "install": install,
    }
    written = {name: force or not (root / name).exists() for name in (SUITE, WORKFLOW)}
    if not any(written.values()):
        raise UsageError(f"{SUITE} and {WORKFLOW} are already in {root}. To replace them, pass --force.")
    for name in (name for name in written if written[name]):
        write_output(root / name, templates.get_template(f"{Path(name).name}.jinja").render(facts))
    return written
