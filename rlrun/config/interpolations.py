"""Refuse `${...}` references that loop or multiply, before OmegaConf follows each of them anew."""

import re
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rlrun.config.limits import MAX_CONFIG_VALUES, MAX_DEPTH, Extent
from rlrun.errors import UsageError

MAX_REFERENCES = 10_000  # each takes OmegaConf about a millisecond

_INNERMOST = re.compile(r"(?<!\\)\$\{((?:(?!\$\{)[^}])*)\}")
_KEY = re.compile(r"""\s*(?:oc\.(?:select|deprecated|dict\.\w+)\s*:\s*['"]?)?(\.*)([^\s,:'"]+)\s*(?:$|[,'"])""")

Key = tuple[str, ...]


def reference_excess(text: str) -> str | None:
    """The limit that the references in a text pass as they are written, where even parsing them would be slow."""
    if text.count("${") > MAX_REFERENCES:
        return f"has over {MAX_REFERENCES:,} references, which is the limit."
    depth = 0
    for mark in re.findall(r"\$\{|\}", text):
        if (depth := max(0, depth - 1) if mark == "}" else depth + 1) > MAX_DEPTH:
            return f"has references nested over {MAX_DEPTH} deep, which is the limit."
    return None


def check_interpolations(config: DictConfig) -> None:
    _Measure(config).extent((), ())


class _Measure:
    def __init__(self, config: DictConfig) -> None:
        self._config = config
        self._values: dict[Key, Any] = {}
        self._index((), OmegaConf.to_container(config, resolve=False))
        self._known: dict[Key, tuple[Extent, int]] = {}

    def _index(self, key: Key, value: Any) -> None:
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            value = {(*key, str(name)): item for name, item in items}
            for inner, item in value.items():
                self._index(inner, item)
        self._values[key] = value

    def extent(self, key: Key, referrers: tuple[Key, ...]) -> tuple[Extent, int]:
        """The size of a value once it is resolved, and how many references that follows."""
        if key in self._known:
            return self._known[key]
        name, value = ".".join(key) or "the config", self._values[key]
        if key in referrers:
            loop = " -> ".join(".".join(each) for each in (*referrers[referrers.index(key) :], key))
            raise UsageError(f"Cannot work out {name}: it refers to itself ({loop}). Give one of these a value.")
        if len(referrers) > MAX_DEPTH:
            raise UsageError(f"Cannot work out {'.'.join(referrers[0])}: over {MAX_DEPTH} references lead on from it.")
        if isinstance(value, dict):
            extent, references, parts = Extent(depth=1), 0, [self.extent(inner, referrers) for inner in value]
        else:
            targets = self._targets(key, value, (*referrers, key)) if isinstance(value, str) else []
            extent, references = Extent(characters=len(str(value))), len(targets)
            parts = [self.extent(target, (*referrers, key)) for target in targets]
        for part, followed in parts:
            extent.add(part, levels_down=isinstance(value, dict))
            references += followed
        if excess := extent.excess(MAX_CONFIG_VALUES, levels_above=len(key)):
            raise UsageError(f"Cannot work out {name}: it {excess}")
        if references > MAX_REFERENCES:
            raise UsageError(f"Cannot work out {name}: it follows over {MAX_REFERENCES:,} references, the limit.")
        self._known[key] = extent, references
        return extent, references

    def _targets(self, key: Key, text: str, referrers: tuple[Key, ...]) -> list[Key]:
        """The keys that `text` refers to. One inside another reference is resolved, to learn the outer one's key."""
        targets: list[Key] = []

        def follow(found: re.Match[str]) -> str:
            if (target := self._named(key, found[1])) is None:
                return ""  # a resolver, or a mistake that OmegaConf names
            targets.append(target)
            if found.string.count("${", 0, found.start()) <= found.string.count("}", 0, found.start()):
                return ""
            self.extent(target, referrers)
            return str(OmegaConf.select(self._config, ".".join(target)))

        for _ in range(MAX_DEPTH):
            text, count = _INNERMOST.subn(follow, text, count=MAX_REFERENCES + 1)
            if not count or len(targets) > MAX_REFERENCES:
                break
        return targets

    def _named(self, key: Key, reference: str, hops: int = MAX_DEPTH) -> Key | None:
        """The value that a reference names, or else the text on its path that is too involved to follow here."""
        if not (found := _KEY.match(reference)):
            return None
        target = key[: -len(found[1])] if found[1] else ()
        for part in re.findall(r"[^.\[\]]+", found[2]):
            if hops and isinstance(text := self._values[target], str) and (alone := _INNERMOST.fullmatch(text)):
                target = self._named(target, alone[1], hops // 2) or target
            if not isinstance(self._values[target], dict):
                break
            if (target := (*target, part)) not in self._values:
                return None
        return target
