"""Edit a Python file in many ways that change none of its results."""

import ast
import random

_SHARE = 0.4  # of the statements that could be edited
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_OWN_SCOPE = (ast.Lambda, ast.comprehension, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await, ast.Starred)


def _chance(node: ast.stmt) -> random.Random:
    """By its line, so that a file gets the same edits with and without a bug."""
    return random.Random(node.lineno)


def _names(node: ast.AST, context: type) -> set[str]:
    return {it.id for it in ast.walk(node) if isinstance(it, ast.Name) and isinstance(it.ctx, context)}


def _rename_a_local(function: ast.FunctionDef) -> None:
    inner = [it for it in ast.walk(function) if it is not function]
    taken = {it.arg for it in inner if isinstance(it, ast.arg)}
    names = sorted(_names(function, ast.Store) - taken)
    if names and not any(isinstance(it, (ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom)) for it in inner):
        name = _chance(function).choice(names)
        for node in inner:
            if isinstance(node, ast.Name) and node.id == name:
                node.id = f"the_{name}"


class _Refactor(ast.NodeTransformer):
    def __init__(self, spared: int | None) -> None:
        self.helpers: list[ast.stmt] = []
        self._spared, self._in_class = spared, False

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        outer, self._in_class = self._in_class, True
        self.generic_visit(node)
        self._in_class = outer
        plain = [place for place, it in enumerate(node.body) if isinstance(it, _FUNCTIONS) and not it.decorator_list]
        if len(plain) > 1:  # move a method to the end
            node.body.append(node.body.pop(_chance(node).choice(plain)))
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self._in_class = self._in_class, False
        _rename_a_local(node)
        self.generic_visit(node)
        self._in_class = outer
        return node

    def visit_If(self, node: ast.If) -> ast.AST:
        self.generic_visit(node)
        if _chance(node).random() < _SHARE and "TYPE_CHECKING" not in ast.unparse(node.test):
            node.test = ast.Call(ast.Name("bool"), [node.test], [])
        return node

    def _visit_value(self, node: ast.Assign | ast.Return) -> ast.AST | list[ast.stmt]:
        chance = _chance(node)
        if self._in_class or node.value is None or not node.col_offset or chance.random() > _SHARE:
            return node
        code, name = ast.unparse(node.value), f"step_{node.lineno}"
        can_move = "super()" not in code and not any(isinstance(it, _OWN_SCOPE) for it in ast.walk(node.value))
        if chance.random() < 0.5 and can_move and self._spared not in range(node.lineno, node.end_lineno + 1):
            arguments = ", ".join(sorted(_names(node.value, ast.Load)))
            self.helpers += ast.parse(f"def {name}({arguments}):\n    return {code}").body
            node.value = ast.parse(f"{name}({arguments})", mode="eval").body
            return node
        first, node.value = ast.parse(f"{name} = ({code})").body[0], ast.Name(name)
        return [first, node]

    visit_Assign = visit_Return = _visit_value


def refactored(text: str, spared: int | None = None) -> str:
    """With renamed locals, moved methods, extracted functions and variables, and reworded conditions.

    The statement at line `spared` stays in its function.
    """
    module, body = ast.parse(text), []
    for statement in module.body:
        refactor = _Refactor(spared)
        edited = refactor.visit(statement)
        body += [*refactor.helpers, edited]
    return ast.unparse(ast.fix_missing_locations(ast.Module(body, []))) + "\n"
