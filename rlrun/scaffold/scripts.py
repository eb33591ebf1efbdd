"""Guess which script of a repository trains, how to call it, and where its score is. Nothing is run."""

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_SKIPPED = {"runs", "releases", "tests", "test", "docs", "build", "node_modules", "site-packages", "__pycache__"}
_DEPTH, _MAX_BYTES = 3, 200_000
_OUT = re.compile(r"--(out|output|log|logs|save|results?)([-_]?(dir|folder|path))?")
_BUDGET = re.compile(r"--(n|num|total|max)?[-_]?(time)?[-_]?steps")

# What a script mentions, where that puts its score, and why. The most reliable comes first.
_SCORES = [
    ("EvalCallback[\\s\\S]*log_path", '{file: "**/evaluations.npz", key: results, step: timesteps}', "EvalCallback"),
    ("configure\\(.*csv", '{file: "**/progress.csv", key: rollout/ep_rew_mean}', "Stable-Baselines3's CSV logger"),
    ("verbose\\s*=\\s*[12]", "{pattern: 'ep_rew_mean\\s*\\|\\s*(\\S+)'}", "the table that Stable-Baselines3 prints"),
    ("tensorboard_log", '{file: "**/events.out.tfevents.*", key: rollout/ep_rew_mean}', "its TensorBoard files"),
    ("charts/episodic_return", '{file: "runs/*", key: charts/episodic_return, last: 20}', "its TensorBoard files"),
]


@dataclass(frozen=True, kw_only=True)
class Script:
    path: str
    arguments: list[str]
    seeded: bool
    unknown: list[str]  # required arguments that only its user can fill in
    budget: str | None  # the option that would shorten it
    score: str | None  # YAML
    score_from: str | None


def _files(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        here = Path(folder)
        deep = len(here.relative_to(root).parts) >= _DEPTH
        kept = (it for it in folders if it not in _SKIPPED and it[0] != "." and not (here / it / "pyvenv.cfg").exists())
        folders[:] = [] if deep else sorted(kept)
        yield from (here / name for name in sorted(files) if name.endswith(".py") and name != "setup.py")


def _options(tree: ast.AST) -> dict[str, bool]:
    """Each argument that argparse or click is told of, and whether it is required."""
    found = {}
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        names = [arg.value for arg in call.args if isinstance(arg, ast.Constant) and isinstance(arg.value, str)]
        if getattr(call.func, "attr", "") in ("add_argument", "option") and names:
            given = {each.arg: getattr(each.value, "value", None) for each in call.keywords}
            if str(given.get("action")).startswith("store_") or given.get("is_flag"):
                continue
            name = max(names, key=len)
            found[name] = given.get("required") is True or not (name[:1] == "-" or given.get("nargs") in ("?", "*"))
    return found


def read_script(path: Path, root: Path) -> Script | None:
    """None for a file that is not Python."""
    try:
        tree = ast.parse(path.read_bytes()[:_MAX_BYTES])
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    text, options = ast.unparse(tree), _options(tree)  # without its comments
    seed = next((name for name in options if name in ("--seed", "--random-seed", "--random_seed")), None)
    out = next((name for name in sorted(options, key=len, reverse=True) if _OUT.fullmatch(name)), None)
    score, score_from = next(((score, why) for sign, score, why in _SCORES if re.search(sign, text)), (None, None))
    return Script(
        path=path.relative_to(root).as_posix(),
        arguments=[*([seed, "{seed}"] if seed else []), *([out, "{out}"] if out else [])],
        seeded=seed is not None,
        unknown=[name for name, required in options.items() if required and name not in (seed, out)],
        budget=next((name for name in options if _BUDGET.fullmatch(name)), None),
        score=score,
        score_from=score_from,
    )


def find_script(root: Path) -> Script | None:
    """The likeliest training script: it takes a seed, reports a score, is called train, and lies near the root."""
    candidates = []
    for path in _files(root):
        in_package = (path.parent / "__init__.py").exists() and path.parent != root
        named = "train" in path.stem
        if (
            (named or not in_package)
            and (script := read_script(path, root))
            and (named or script.seeded or script.score)
        ):
            candidates.append((script.seeded + bool(script.score) + named, -len(path.parts), script))
    return max(candidates, key=lambda each: each[:2])[2] if candidates else None
