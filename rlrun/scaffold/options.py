"""The options that a script declares to argparse, tyro, Click or Typer, or that it lists under --help."""

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rlrun.scaffold.modules import Definition, Module, Repository, dotted, walk

Value = str | float | bool | None


@dataclass(frozen=True)
class Option:
    name: str  # with underscores, and dots between the levels of a nested one
    spelling: str  # "--seed", "seed=" for Hydra, or "" for a positional argument
    default: Value = None  # None also where it is not plain to see
    required: bool = False
    switch: bool = False  # it takes no value
    off: tuple[str, ...] = ()  # the arguments that turn off a switch that is on by default
    subcommand: bool = False  # `name` is a word that always stands here

    @property
    def leaf(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def counts_steps(self) -> bool:
        """Whether, as a budget, it is in steps and not in episodes or iterations."""
        return bool(re.search("(?i)step|frame|budget", self.leaf))

    def given(self, value: str) -> list[str]:
        if self.spelling.endswith("="):  # Hydra parses a bare path with a space or an accent as something else
            return [f"{self.spelling}'{value}'" if "{out}" in value else self.spelling + value]
        return [self.spelling, value] if self.spelling else [value]


def _named(spelling: str, default: Value = None, required: bool = False, switch: bool = False) -> Option:
    name = spelling.lstrip("-").replace("-", "_").lower()
    return Option(name, spelling if spelling.startswith("-") else "", default, required, switch)


def literal(node: ast.expr | None) -> Value:
    """The value of a constant as people write defaults: 500_000, int(1e6), 10**5."""
    match node:
        case ast.Constant(str() | int() | float() as value):
            return value
        case ast.Call(ast.Name("int" | "float" | "Path"), [inner]):
            return literal(inner)
        case ast.BinOp(left, ast.Mult() | ast.Pow() as operator, right):
            first, second = literal(left), literal(right)
            if isinstance(first, int | float) and isinstance(second, int | float):
                with contextlib.suppress(ArithmeticError):
                    return float(first) * second if isinstance(operator, ast.Mult) else abs(float(first)) ** second
    return None


def number_or_text(text: str) -> Value:
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def keywords(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


def _texts(nodes: Sequence[ast.expr]) -> list[str]:
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _called(node: ast.AST) -> str:
    """The last part of the name that a call or a decorator has."""
    function = node.func if isinstance(node, ast.Call) else node
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _calls(nodes: Sequence[Definition], name: str) -> Iterator[tuple[Module, ast.Call]]:
    for module, node in nodes:
        calls = [call for call in walk(node) if isinstance(call, ast.Call) and _called(call) == name]
        yield from ((module, call) for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)))


def _training_command(names: Sequence[str]) -> str:
    return max(names, key=lambda name: (name == "train", "train" in name, name in ("run", "fit", "learn", "main")))


def _declared(call: ast.Call) -> Option:
    """From argparse's `add_argument`, or Click's `option` and `argument`."""
    given = {name: literal(value) for name, value in keywords(call).items()}
    names = _texts(call.args)
    spelling, _, opposite = max([name for name in names if name[:1] == "-"] or names, key=len).partition("/")
    action = ast.unparse(keywords(call).get("action") or ast.Constant(""))
    switch = bool(re.search("store_|count|BooleanOptional|version", action) or given.get("is_flag") or opposite)
    positional = spelling[:1] != "-" and given.get("nargs") not in ("?", "*") and "default" not in given
    option = _named(spelling, given.get("default"), bool(given.get("required", positional)), switch)
    if "BooleanOptional" in action:
        opposite = f"--no-{spelling[2:]}"
    return replace(option, off=(opposite.strip(),) if opposite else () if switch else (spelling, "False"))


def _argparse(reached: Sequence[Definition]) -> list[Option]:
    commands = {
        dotted(node.targets[0]): _texts(node.value.args)[0]
        for _, top in reached
        for node in walk(top)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
        if _called(node.value) == "add_parser" and _texts(node.value.args)
    }
    declared = [
        (commands.get(dotted(getattr(call.func, "value", call))), _declared(call))
        for _, call in _calls(reached, "add_argument")
        if _texts(call.args)
    ]
    options = [option for command, option in declared if command is None]
    if commands:
        chosen = _training_command(list(commands.values()))
        options += [Option(chosen, "", subcommand=True), *(option for command, option in declared if command == chosen)]
    return options


def _parameters(function: ast.FunctionDef) -> Iterator[tuple[str, ast.expr | None, ast.expr | None]]:
    """Each one's name, annotation and default."""
    given = function.args
    plain = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(plain) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    for parameter, default in zip([*plain, *given.kwonlyargs], defaults, strict=True):
        if parameter.arg != "self":
            yield parameter.arg, parameter.annotation, default


def _typer_options(function: ast.FunctionDef) -> Iterator[Option]:
    for name, annotation, default in _parameters(function):
        if annotation and dotted(annotation).endswith("Context"):
            continue
        parts = [node for part in (default, annotation) if part for node in walk(part)]
        marker = next((it for it in parts if isinstance(it, ast.Call) and _called(it) in ("Option", "Argument")), None)
        if marker and marker is default:
            default = keywords(marker).get("default") or next(iter(marker.args), None)
        required = default is None or getattr(default, "value", None) is Ellipsis
        positional = _called(marker) == "Argument" if marker else required
        flag = name.replace("_", "-")
        spellings = [text for text in _texts(marker.args if marker else []) if text.startswith("-")]
        spelling, _, opposite = max(spellings or [f"--{flag}/--no-{flag}"], key=len).partition("/")
        value = literal(default)
        option = _named(name if positional else spelling, value, required, isinstance(value, bool))
        yield replace(option, off=(opposite,) if opposite else ())


def _click_options(function: ast.FunctionDef) -> list[Option]:
    calls = (it for it in function.decorator_list if isinstance(it, ast.Call) and _texts(it.args))
    return [_declared(call) for call in calls if _called(call) in ("option", "argument")]


def _click_or_typer(repository: Repository, reached: Sequence[Definition]) -> list[Option]:
    for module, call in _calls(reached, "run"):
        if module.full_name(call.func) == "typer.run" and call.args:
            found = repository.definition(module, dotted(call.args[0]))
            return list(_typer_options(found[1])) if found and isinstance(found[1], ast.FunctionDef) else []
    commands: dict[str, list[Option]] = {}
    group: list[Option] | None = None
    for module, top in reached:
        is_typer = any(target.startswith("typer") for _, target in module.imported.values())
        for function in (node for node in walk(top) if isinstance(node, ast.FunctionDef)):
            for decorator in (it for it in function.decorator_list if _called(it) in ("command", "group", "callback")):
                options = list(_typer_options(function)) if is_typer else _click_options(function)
                if _called(decorator) != "command":
                    group = group or options
                    continue
                call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
                names = _texts([*call.args, keywords(call).get("name", call)])
                commands.setdefault(names[0] if names else function.name.replace("_", "-"), options)
    if not commands:
        return []
    chosen = _training_command(list(commands))
    has_subcommands = group is not None or len(commands) > 1
    return [*(group or []), *[Option(chosen, "", subcommand=True)] * has_subcommands, *commands[chosen]]


def _fields(repository: Repository, module: Module, node: ast.AST, prefix: str, hops: int = 6) -> dict[str, Option]:
    """What tyro makes of a function, or of a class with its bases and the classes of its fields."""

    def inside(name: ast.expr | None, prefix: str) -> dict[str, Option]:
        found = name and hops and repository.definition(module, dotted(name))
        return _fields(repository, *found, prefix, hops - 1) if found else {}

    options: dict[str, Option] = {}
    fields: list[tuple[str, ast.expr | None, ast.expr | None]] = []
    if isinstance(node, ast.FunctionDef):
        fields = list(_parameters(node))
    elif isinstance(node, ast.ClassDef):
        for base in reversed(node.bases):
            options |= inside(base, prefix)
        fields = [(dotted(it.target), it.annotation, it.value) for it in node.body if isinstance(it, ast.AnnAssign)]
    for name, annotation, default in fields:
        kind = ast.unparse(annotation) if annotation else ""
        if nested := inside(annotation, f"{prefix}{name}."):
            options |= {key: replace(it, required=it.required and default is None) for key, it in nested.items()}
        elif not re.search(r"\b(ClassVar|Suppress|Fixed)\b", kind):
            value = literal(keywords(default).get("default") if isinstance(default, ast.Call) else None)
            value = literal(default) if value is None else value
            flag, off = (f"--{prefix}{no}{name}".replace("_", "-") for no in ("", "no-"))
            option = _named(name if "Positional" in kind else flag, value, default is None, isinstance(value, bool))
            options[prefix + name] = replace(option, off=(off,))
    return options


def _tyro(repository: Repository, reached: Sequence[Definition]) -> list[Option]:
    for module, call in _calls(reached, "cli"):
        if module.full_name(call.func) == "tyro.cli" and call.args:
            found = repository.definition(module, dotted(call.args[0]))
            return list(_fields(repository, *found, "").values()) if found else []
    return []


def declared_options(repository: Repository, reached: Sequence[Definition]) -> list[Option]:
    """In the order in which they go on the command line."""
    options = _tyro(repository, reached) or _click_or_typer(repository, reached) or _argparse(reached)
    first = {option.name: option for option in reversed(options)}
    return [option for option in options if first[option.name] is option]


def options_in_help(text: str) -> list[Option]:
    """From what --help printed. It does not say reliably which options are required."""
    options = []
    text = re.sub(r"\x1b\[[0-9;]*m|[│|*]", " ", text)
    for entry in re.split(r"\n {1,6}(?=--?\w)", text)[1:]:
        if spelling := re.match(r"(?:-\w\b.*?, )?(--\w[\w.-]*)", entry):
            default = re.search(r"default:\s+'?([^\s')\];]+)", entry)
            value = number_or_text(default[1]) if default else None
            options.append(_named(spelling[1], value, switch=isinstance(value, bool)))
    return options
