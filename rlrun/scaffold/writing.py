"""Fill in the templates, and write them without replacing anything unasked."""

import json
import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from rlrun.errors import UsageError
from rlrun.release.scores.scoring import Scoring
from rlrun.runs.files import write_output
from rlrun.scaffold.calling import Script
from rlrun.scaffold.project import install_arguments
from rlrun.scaffold.workflow import Workflow

SUITE = "rlrun-suite.yaml"
WORKFLOW = ".github/workflows/rlrun.yml"
STARTER = "checks/train.py"


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What the suite is to say."""

    script: Script | None
    python: str | None = None
    overlay: Sequence[str] = ()
    exclude: Sequence[str] = ()
    budget: int | None = None
    score: Scoring | None = None
    training: Scoring | None = None  # the training return, where the score is an evaluation's
    final_step: float | None = None  # of the trial
    start: float | None = None  # the trial's score before it had learned
    timeout_min: float = 30
    edits: Sequence[str] = ()  # what the user has to see to

    @property
    def variables(self) -> dict[str, str]:
        seed_variable = self.script and self.script.seed_variable
        return {"WANDB_MODE": "disabled"} | ({seed_variable: "{seed}"} if seed_variable else {})

    @property
    def probe_case(self) -> str:
        return f"{self.case}_probes"

    @property
    def case(self) -> str:
        path = Path(self.script.path if self.script else "train")
        return re.sub(r"\W+", "_", path.parent.name or "train" if path.stem == "__main__" else path.stem)[:100]


def _word(text: str) -> str:
    """As one YAML value inside brackets or braces."""
    if re.fullmatch(r"-{0,2}[\w./][\w./=-]*", text) and text.lower() != "null":
        return text
    if "\\" in text and text.isprintable():  # a pattern stays readable
        return "'" + text.replace("'", "''") + "'"
    return json.dumps(text, ensure_ascii=not text.isprintable())


def score_text(score: Scoring) -> str:
    keys = {"file": score.file, "key": None if score.pattern else score.key, "pattern": score.pattern}
    keys |= {"step": score.step, "last": str(score.last) if score.last > 1 else None}
    keys |= {"expected_step": None if score.expected_step is None else f"{score.expected_step:.0f}"}
    return "{" + ", ".join(f"{key}: {_word(value)}" for key, value in keys.items() if value is not None) + "}"


def _render(name: str, **facts: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rlrun.scaffold"),
        variable_start_string="<<",  # the files have braces of their own
        variable_end_string=">>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {
        "word": _word,
        "words": lambda texts: ", ".join(map(_word, texts)),
        "mapping": lambda values: "{" + ", ".join(f"{name}: {_word(value)}" for name, value in values.items()) + "}",
        "comment": lambda text: "".join(char if char.isprintable() else " " for char in text),
        "score": score_text,
        "shell": shlex.join,
    }
    return templates.get_template(f"{Path(name).name}.jinja").render(facts)


def suite_text(root: Path, draft: Draft) -> str:
    script = draft.script
    return _render(
        SUITE,
        draft=draft,
        script=script,
        command=script.command(draft.budget) if script else ["python", "train.py", "--seed", "{seed}"],
        variables=draft.variables,
        install=install_arguments(root) or ["."],
        least_step=draft.final_step and math.floor(0.9 * draft.final_step),
    )


def files_to_write(root: Path, force: bool) -> dict[str, bool]:
    """Each file, and whether it is to be written. One that exists is kept, unless by `force`."""
    written = {name: force or not (root / name).exists() for name in (SUITE, WORKFLOW)}
    if not any(written.values()):
        raise UsageError(f"{SUITE} and {WORKFLOW} are already in {root}. To replace them, pass --force.")
    return written


def takes_starter(root: Path) -> bool:
    """Whether this is Stable-Baselines3's own repository, which has no training script and so is given a short one."""
    return (root / "stable_baselines3/__init__.py").exists()


def write_starter(root: Path) -> bool:
    if not takes_starter(root) or (root / STARTER).exists():
        return False
    write_output(root / STARTER, _render(STARTER))
    return True


def scaffold(root: Path, draft: Draft, workflow: Workflow, force: bool = False) -> dict[str, bool]:
    """Each file, and whether it was written."""
    written = files_to_write(root, force)
    if written[SUITE]:
        write_output(root / SUITE, suite_text(root, draft))
    if written[WORKFLOW]:
        write_output(root / WORKFLOW, _render(WORKFLOW, workflow=workflow))
    return written
