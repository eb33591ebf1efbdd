"""The keys of a Hydra script's config, from its YAML files or from what `--cfg job` printed."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlrun.config.yaml_file import read_yaml_text
from rlrun.errors import UsageError
from rlrun.release.suite.yaml_source import YamlValue, parse_yaml
from rlrun.scaffold.modules import Definition, walk
from rlrun.scaffold.options import Option, keywords, literal, number_or_text

_MAX_FILES = 200


def hydra_options(reached: Sequence[Definition]) -> list[Option] | None:
    """None for a script that does not use Hydra. Configs that are registered in code are not seen."""
    for module, top in reached:
        for call in walk(top):
            if isinstance(call, ast.Call) and module.full_name(call.func) == "hydra.main":
                given = dict(zip(("config_path", "config_name"), call.args, strict=False)) | keywords(call)
                folder, name = (literal(given.get(key)) for key in ("config_path", "config_name"))
                base = module.path.parent / str(folder or "")
                return list({it.name: it for it in _composed(base, base / str(name), "", [])}.values())
    return None


def _composed(base: Path, config: Path, package: str, read: list[Path]) -> Iterator[Option]:
    """A config's keys, after those of its defaults. Hydra's own `compose` would import the project's plugins."""
    path = config if config.suffix == ".yaml" else Path(f"{config}.yaml")
    if len(read) > _MAX_FILES or not path.is_file():
        return
    read.append(path)
    try:
        text = read_yaml_text(path, "config")
        keys = dict(parse_yaml(path, text).mapping())
        package = "" if "@package _global_" in text else package
        for item in keys.pop("defaults").items() if "defaults" in keys else ():
            if isinstance(item.value, str):
                yield from _composed(base, path.parent / item.value, package, read)
            for key, choice in item.value.items() if isinstance(item.value, dict) else ():
                group, _, place = key.rpartition(" ")[2].partition("@")
                place = place or group.strip("/").replace("/", ".")
                folder = base / group[1:] if group.startswith("/") else path.parent / group
                if choice.value == "???":
                    yield Option(group, f"{group}=", required=True)
                elif isinstance(choice.value, str):
                    inner = package if place in ("_global_", "_here_") else f"{package}{place}."
                    yield from _composed(base, folder / choice.value, inner, read)
    except UsageError:  # the trial shows what Hydra makes of it
        return
    yield from _leaves(keys, package)


def _leaves(keys: dict[str, YamlValue], prefix: str) -> Iterator[Option]:
    for key, node in keys.items():
        name = prefix + key
        if isinstance(node.value, dict) and name != "hydra":
            yield from _leaves(node.value, f"{name}.")
        elif node.value is None or node.value == "???":
            yield Option(name, f"{name}=", required=node.value is not None)
        elif isinstance(node.value, str) and not node.value.startswith("${"):  # that one follows another key
            yield Option(name, f"{name}=", number_or_text(node.value), off=(f"{name}=false",))


def options_in_config(text: str) -> list[Option]:
    try:
        return list(_leaves(parse_yaml(Path("--cfg job"), text).mapping(), ""))
    except UsageError:
        return []
