"""Rewrite the generated blocks of the manual from the code: `make docs`, or `python docs/generate.py`.

A block lies between `<!-- generated: NAME ARGUMENT... -->` and `<!-- end -->`. NAME is a key of `BLOCKS`.
"""

import dataclasses
import enum
import functools
import inspect
import re
import sys
import textwrap
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import typer
import yaml

from rlrun.algorithms.loading import checked_settings
from rlrun.cli.app import build_app
from rlrun.config.compose import CONFIG_DIR, choices, group_options, load_config
from rlrun.config.other_names import OTHER_NAMES

DOCS = Path(__file__).parent
_BLOCK = re.compile(r"^(<!-- generated: ([^\n]+) -->\n).*?^(<!-- end -->)$", re.DOTALL | re.MULTILINE)

# The page that explains each command, in the order of docs/reference/commands.md.
TOPICS = {
    "train": "guides/train.md",
    "eval": "training/runs.md",
    "resume": "training/runs.md",
    "export": "training/export.md",
    "tree": "training/search.md",
    "dataset": "training/datasets.md",
    "sync": "training/tracking.md",
    "tune": "training/tuning.md",
    "rank": "training/ranking.md",
    "status": "training/clusters.md",
    "logs": "training/clusters.md",
    "cancel": "training/clusters.md",
    "gc": "training/clusters.md",
    "init": "checking/init.md",
    "diff": "checking/diff.md",
    "probe": "checking/probes.md",
    "release-check": "checking/release-checks.md",
    "compare": "checking/compare.md",
    "bisect": "checking/bisect.md",
    "bench": "checking/bench.md",
    "report": "checking/reports.md",
    "simulate": "checking/statistics.md",
    "list": "reference/settings.md",
    "doctor": "training/gpus.md",
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows))
    return "\n".join([head, "|" + "---|" * len(header), *body])


def paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 120, break_long_words=False, break_on_hyphens=False)


def escaped(text: str) -> str:
    """Plain text as Markdown. What it has in backticks stays code."""
    return re.sub(r"(`[^`]*`)|[*<]", lambda found: found[1] or "\\" + found[0], text)


def code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def as_typed(value: object) -> str:
    """A value as it is written after `key=`."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_typed, value))}]"
    if isinstance(value, int) and value >= 10_000:
        return f"{value:_}"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def alternatives(hint: Any) -> list[str]:
    """The values of the Literal or Enum in a type hint, if it has one."""
    if typing.get_origin(hint) is Literal:
        return list(typing.get_args(hint))
    if isinstance(hint, enum.EnumType):
        return [member.value for member in typing.cast(Iterable[enum.Enum], hint)]
    return [value for part in typing.get_args(hint) for value in alternatives(part)]


def by_key(config: dict[str, Any]) -> dict[str, Any]:
    """Dotted keys, one level deep: `env.kwargs` is one key."""
    groups = {name: group for name, group in config.items() if isinstance(group, dict)}
    single = {name: value for name, value in config.items() if name not in groups}
    return single | {f"{name}.{key}": value for name, group in groups.items() for key, value in group.items()}


def run_defaults(*overrides: str) -> dict[str, Any]:
    """Every key outside `algo`, before an algorithm or a tuned file changes it."""
    base = by_key(yaml.safe_load((CONFIG_DIR / "config.yaml").read_bytes()))
    composed = by_key(load_config(["tuned=null", *overrides]).to_dict())
    return {key: base.get(key, value) for key, value in composed.items() if not key.startswith("algo.")}


def help_lines(cls: type) -> dict[str, str]:
    """Each setting that has help, with its text."""
    hints = typing.get_type_hints(cls, include_extras=True)
    notes = ((name, note) for name, hint in hints.items() for note in getattr(hint, "__metadata__", ()))
    return {name: note for name, note in notes if isinstance(note, str) and note}


class Setting(NamedTuple):
    default: str
    meaning: str


@functools.cache
def own_settings(algo: str) -> dict[str, Setting]:
    """The keys under `algo`, without tuning."""
    settings = checked_settings(load_config([f"algo={algo}", "tuned=null"]))[1]
    lines, hints = help_lines(type(settings)), typing.get_type_hints(type(settings))
    found = {}
    for name, value in dataclasses.asdict(settings).items():
        listed = f": {code(values)}" if (values := alternatives(hints[name])) else ""
        found[f"algo.{name}"] = Setting(as_typed(value), escaped(lines[name]) + listed)
    return found


def other_settings(algo: str) -> dict[str, str]:
    """The keys outside `algo` whose defaults an algorithm changes."""
    config = load_config([f"algo={algo}", "tuned=null"])
    given, defaults = by_key(config.to_dict()), run_defaults()
    # A dataset that is already on this machine fills in keys of `env`, so those are read without it.
    given |= by_key({"env": load_config([f"algo={algo}", "tuned=null", "dataset.id=null"]).to_dict()["env"]})
    changed = {key: as_typed(given[key]) for key in defaults if given[key] != defaults[key]}
    return {"env": config.env.name} | {key: it for key, it in changed.items() if key not in ("env.name", "env.id")}


def replay_defaults() -> dict[str, str]:
    family = by_key(yaml.safe_load((CONFIG_DIR / "family/replay.yaml").read_bytes()))
    return {key: as_typed(value) for key, value in family.items()}


def overrides(values: Iterable[tuple[str, str]]) -> str:
    return "`" + " ".join(f"{key}={value}" for key, value in values) + "`"


def replay_settings() -> str:
    rows = [[f"`{key}`", f"`{value}`", own_settings("dqn")[key].meaning] for key, value in replay_defaults().items()]
    return table(["Key", "Default", "Meaning"], rows)


def algorithm_settings(*algos: str) -> str:
    """A column of defaults for each algorithm. The replay buffer's keys are in docs/algorithms/README.md."""
    shared = replay_defaults()
    defaults: dict[tuple[str, str], dict[str, str]] = {}
    for algo in algos:
        for key, setting in own_settings(algo).items():
            if shared.get(key) != setting.default:
                defaults.setdefault((key, setting.meaning), {})[algo] = f"`{setting.default}`"
    rows = [[f"`{key}`", *(its.get(algo, "") for algo in algos), text] for (key, text), its in defaults.items()]
    keys = [row[0] for row in rows]
    rows.sort(key=lambda row: keys.index(row[0]))  # a key with two meanings gets neighbouring rows
    return table(["Key", *([f"`{algo}`" for algo in algos] if len(algos) > 1 else ["Default"]), "Meaning"], rows)


def variants(*pairs: str) -> str:
    """Each pair is `variant:algorithm`."""
    rows = []
    for variant, algo in (pair.split(":") for pair in pairs):
        own = [(key, it.default) for key, it in own_settings(variant).items() if it != own_settings(algo)[key]]
        others = sorted(other_settings(variant).items() - other_settings(algo).items())
        rows.append([f"`{variant}`", f"`{algo}`", overrides([*own, *others])])
    return table(["Algorithm", "Is the same as", "With"], rows)


def presets(*algos: str) -> str:
    rows, tunings = [], group_options("tuned")
    for algo in algos:
        tuned = [env for env in choices("env") if f"{algo}_{env}" in tunings]
        rows.append([f"`{algo}`", overrides(other_settings(algo).items()), code(tuned)])
    return table(["Algorithm", "Also sets", "Has [tuned settings](README.md#tuned-settings) for"], rows)


def other_names() -> str:
    rows = []
    for key in dict.fromkeys(row.key for row in OTHER_NAMES):
        sb3, cleanrl = zip(*((row.sb3, row.cleanrl) for row in OTHER_NAMES if row.key == key), strict=True)
        rows.append([code(filter(None, sb3)), code(filter(None, cleanrl)), f"`{key}`"])
    return table(["Stable-Baselines3", "CleanRL", "rlrun"], rows)


def visible_commands() -> Iterator[tuple[str, Any]]:
    """Each with its name, such as "dataset info"."""
    root: Any = typer.main.get_command(build_app())
    visible = {name: command for name, command in root.commands.items() if not command.hidden}
    if odd := sorted(visible.keys() ^ TOPICS.keys()):
        raise SystemExit(f"TOPICS in docs/generate.py should list exactly the visible commands. It differs in {odd}.")
    for name in TOPICS:
        for part, command in getattr(visible[name], "commands", {"": visible[name]}).items():
            if not command.hidden:
                yield f"{name} {part}".strip(), command


def parameter_row(parameter: Any, hint: Any) -> list[str]:
    is_option, values = parameter.opts[0].startswith("-"), alternatives(hint)
    is_flag = is_option and parameter.is_flag
    value = "" if is_flag else parameter.metavar or "|".join(values) or parameter.name.upper()
    value = value if is_option or parameter.required or parameter.metavar else f"[{value}]"
    names = [*parameter.opts, *parameter.secondary_opts] if is_option else [""]
    text = escaped(parameter.help or "")
    notes = [text, "Required." * parameter.required, "May be repeated." * (parameter.multiple and "epeat" not in text)]
    if isinstance(parameter.show_default, str):
        notes.append(f"Default: `{parameter.show_default}`.")
    elif is_flag and parameter.default:
        notes.append("On by default.")
    elif not is_flag and parameter.default is not None and "Default:" not in text:
        notes.append(f"Default: `{as_typed(parameter.default)}`.")
    return [code(f"{name} {value}".strip() for name in names), " ".join(filter(None, notes))]


def command_section(name: str, command: Any) -> str:
    described, *examples = re.split(r"\n\nExamples?:", command.help, maxsplit=1)
    lines = [line.strip() for line in "".join(examples).splitlines() if line.strip()]
    signature = inspect.signature(command.callback).parameters
    shown = sorted((it for it in command.params if not it.hidden), key=lambda it: it.opts[0].startswith("-"))
    topic = TOPICS[name.split()[0]]
    parts = [f"## `rlrun {name}`", *["\n".join(["```bash", *lines, "```"])] * bool(lines)]
    parts += [paragraph(escaped(text)) for text in described.split("\n\n")]
    parts += [table(["Argument", "Meaning"], (parameter_row(it, signature[it.name].annotation) for it in shown))]
    return "\n\n".join([*parts, f"More in [{topic}](../{topic})."])


def commands() -> str:
    found = dict(visible_commands())
    index = []
    for name, command in found.items():
        summary = re.split(r"(?<=\.)\s", command.help, maxsplit=1)[0]
        index.append([f"[`{name}`](#rlrun-{name.replace(' ', '-')})", escaped(" ".join(summary.split()))])
    return "\n\n".join([table(["Command", "What it does"], index), *map(command_section, found, found.values())])


BLOCKS: dict[str, Callable[..., str]] = {
    "commands": commands,
    "other-names": other_names,
    "presets": presets,
    "replay-settings": replay_settings,
    "settings": algorithm_settings,
    "variants": variants,
}


def pages() -> list[Path]:
    """Those with a generated block."""
    return [page for page in sorted(DOCS.rglob("*.md")) if "<!-- generated:" in page.read_text(encoding="utf-8")]


def refreshed(text: str) -> str:
    def block(found: re.Match[str]) -> str:
        name, *arguments = found[2].split()
        return f"{found[1]}\n{BLOCKS[name](*arguments)}\n\n{found[3]}"

    new, count = _BLOCK.subn(block, text)
    if count != text.count("<!-- generated:"):
        raise SystemExit("Each `<!-- generated: ... -->` needs a line of its own, and a line `<!-- end -->` after it.")
    return new


if __name__ == "__main__":
    for path in pages():
        old = path.read_text(encoding="utf-8")
        if (fresh := refreshed(old)) != old:
            path.write_text(fresh, encoding="utf-8", newline="\n")
            sys.stdout.write(f"Rewrote {path.relative_to(DOCS.parent)}\n")
