"""Parse a repository's Python files, and follow names from one to another. Nothing is imported."""

import ast
import sys
import warnings
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

MAX_BYTES = 500_000
# A script's options are never far from it, and following all that it uses would read a whole library.
_MAX_REACH_LINES, _MAX_DEFINITION_LINES = 2000, 800


# Many scripts share their definitions, and each is searched for every style of options.
@lru_cache(maxsize=4096)
def walk(node: ast.AST) -> tuple[ast.AST, ...]:
    return tuple(ast.walk(node))


@lru_cache(maxsize=4096)
def source_of(node: ast.AST) -> str:
    """Without comments, and with one way of quoting."""
    try:
        return ast.unparse(node)
    except RecursionError:
        return ""


@dataclass(frozen=True, eq=False)
class Module:
    path: Path
    tree: ast.Module

    @cached_property
    def _statements(self) -> list[ast.stmt]:
        """At any depth, the outermost first."""
        found = list(self.tree.body)
        for node in found:
            found += [inner for part in ("body", "orelse", "handlers") for inner in getattr(node, part, ())]
        return found

    @cached_property
    def imported(self) -> dict[str, tuple[int, str]]:
        """Each name that an import binds: its leading dots, and what it stands for."""
        found = {}
        for node in self._statements:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    found[alias.asname or top] = (0, alias.name if alias.asname else top)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    full = f"{node.module or ''}.{alias.name}".lstrip(".")
                    found[full if alias.name == "*" else alias.asname or alias.name] = (node.level, full)
        return found

    @cached_property
    def defined(self) -> dict[str, ast.stmt]:
        found: dict[str, ast.stmt] = {}
        for node in self._statements:
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                found.setdefault(node.name, node)
        for node in self.tree.body:
            if isinstance(node, ast.Assign):
                found.update({target.id: node for target in node.targets if isinstance(target, ast.Name)})
        return found

    def full_name(self, node: ast.expr) -> str:
        """Such as "tyro.cli", however it was imported."""
        first, dot, rest = dotted(node).partition(".")
        return self.imported.get(first, (0, first))[1] + dot + rest


Definition = tuple[Module, ast.AST]


def dotted(node: ast.expr) -> str:
    """A name with its attributes, or "" for any other expression."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.module = cache(_read)
        self._find = cache(self._search)
        self.packages = cache(self._packages)

    def definition(self, module: Module, name: str, hops: int = 8) -> Definition | None:
        """The class, function or assignment that a dotted name means in `module`."""
        first, _, rest = name.partition(".")
        if first in module.defined:
            return module, module.defined[first]
        if first in module.imported:
            level, target = module.imported[first]
            targets = [(level, f"{target}.{rest}".rstrip("."))]
        else:
            targets = [(level, star[:-1] + name) for level, star in module.imported.values() if star.endswith("*")]
        for level, target in targets if hops else ():
            parts = tuple(target.split("."))
            for cut in range(len(parts) - 1, -1 if level else 0, -1):
                other = self._find(module, level, parts[:cut])
                if other and (found := self.definition(other, ".".join(parts[cut:]), hops - 1)):
                    return found
        return None

    def _bases(self, module: Module, level: int) -> list[Path]:
        return list(module.path.parents[level - 1 : level]) or [module.path.parent, self.root, self.root / "src"]

    def _search(self, module: Module, level: int, parts: tuple[str, ...]) -> Module | None:
        places = (base.joinpath(*parts) for base in self._bases(module, level))
        files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
        return next((found for file in files if file.is_relative_to(self.root) and (found := self.module(file))), None)

    def reach(self, script: Module) -> list[Definition]:
        """The script, and then what it uses of the repository's other files, nearest first."""
        reached: list[Definition] = [(script, script.tree)]
        room = _MAX_REACH_LINES
        for module, node in reached:
            names = (dotted(it) for it in walk(node) if isinstance(it, ast.Name | ast.Attribute))
            for name in filter(None, dict.fromkeys(names)):
                if room <= 0 and module is not script:
                    return reached
                if found := self.definition(module, name):
                    owner, used = found
                    # What a module does to its variable, such as a parser, is anywhere in it.
                    used = owner.tree if isinstance(used, ast.Assign) else used
                    if (owner, used) not in reached and (owner, owner.tree) not in reached:
                        room -= (lines := _lines(used))
                        reached += [(owner, used)] * (lines <= _MAX_DEFINITION_LINES)
        return reached

    def _packages(self, module: Module) -> list[str]:
        """What a module always imports from outside the repository and the standard library."""
        names = []
        for node in module.tree.body:
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
        return [
            name
            for name in dict.fromkeys(name.partition(".")[0] for name in names)
            if name not in sys.stdlib_module_names
            if not any((base / name).is_dir() or (base / f"{name}.py").exists() for base in self._bases(module, 0))
        ]


def _read(path: Path) -> Module | None:
    """None for a file that is not Python."""
    try:
        return parse(path, path.read_bytes()) if path.is_file() and path.stat().st_size <= MAX_BYTES else None
    except OSError:
        return None


def parse(path: Path, source: bytes) -> Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # about the script's own escapes
            return Module(path, ast.parse(source))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _lines(node: ast.AST) -> int:
    body = getattr(node, "body", [])
    return body[-1].end_lineno - body[0].lineno + 1 if body else 0
