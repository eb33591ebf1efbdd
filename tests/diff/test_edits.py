import ast

import pytest
from hypothesis import given, strategies as st

from rlrun.diff.edits import Edits, shown
from rlrun.diff.groups import Grouping
from rlrun.diff.statements import split_statements

OLD = '''\
import math


class Agent:
    def target(self, reward, value, done):
        """The one-step return."""
        future = self.gamma * value
        scale = 1
        return reward + (1 - done) * future

    def act(self, q):
        noise = self.noise()
        best = max(q)
        self.count += 1
        return clip(
            best + noise,
            low=-1,
        )
'''


def edits_of(*replacements):
    new = OLD
    for old, changed in replacements:
        assert old in new
        new = new.replace(old, changed)
    return Edits({"agent.py": OLD}, {"agent.py": new})


def grouped(edits):
    return sorted(sorted((it.path, it.line) for it in group) for group in Grouping(edits).independent())


def test_comments_docstrings_and_layout_are_no_edits():
    assert edits_of(("The one-step", "A"), ("scale = 1", "scale=1  # one\n"), ("noise,\n   ", "noise,")).all == []


def test_an_edit_names_its_function_and_the_line_of_a_long_statement_that_changed():
    [edit] = edits_of(("import math\n", "# A comment\nimport math\n"), ("low=-1", "low=0")).all
    assert (edit.function, edit.line) == ("act", 18)
    assert shown(edit) == tuple(f"return clip(\n    best + noise,\n    low={it},\n)" for it in (-1, 0))


def test_a_removed_statement_is_placed_where_it_was():
    [edit] = edits_of(("        self.count += 1\n", "")).all
    assert (edit.function, edit.line, shown(edit)) == ("act", 14, ("self.count += 1", ""))


def test_the_edits_of_a_rename_go_together_and_a_bug_among_them_stands_out():
    edits = edits_of(("future", "onward"), ("(1 - done) * ", ""), ("max(q)", "min(q)"))
    assert grouped(edits) == [[("agent.py", 7), ("agent.py", 9)], [("agent.py", 13)]]
    assert [it.line for group in Grouping(edits).independent() for it in Grouping(edits).only_rearranges(group)] == [7]


@pytest.mark.parametrize(
    ("last", "suspects"),
    [("x - y * y", set()), ("x - x * y", {4}), ("y - x * x", {2, 3, 4})],
    ids=["right", "wrong", "swapped"],
)
def test_a_use_of_the_wrong_new_name_is_no_mere_rename(last, suspects):
    text = "def f(q):\n    {} = max(q)\n    {} = min(q)\n    return {}\n"
    edits = Edits({"a.py": text.format("a", "b", "a - b * b")}, {"a.py": text.format("x", "y", last)})
    assert {it.line for it in set(edits.all) - Grouping(edits).only_rearranges(edits.all)} == suspects


def test_the_statements_of_a_deleted_file_keep_their_lines():
    assert [it.line for it in Edits({"a.py": "x = 1\n\ny = 2\n"}, {}).all] == [1, 3]


def test_one_local_name_in_two_functions_ties_nothing():
    edits = edits_of(("scale = 1", "temp = 1"), ("self.count += 1", "temp = 2"))
    assert len(Grouping(edits).independent()) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"a.py": "def f():\n    return 1\nx = 0\ny = f()\n"}, {"a.py": "def g():\n    return 1\nx = 0\ny = g()\n"}),
        ({"a.py": "x = 0\ny = 1 + x\n"}, {"a.py": "def f(x):\n    return 1 + x\nx = 0\ny = f(x)\n"}),
        ({"a.py": "def f(): pass\nx = 0\ny = 0\n"}, {"a.py": "x = 0\ny = 0\ndef f(): pass\n"}),
        ({"a.py": "import b\n", "b.py": "x = 1\n"}, {"a.py": "import c as b\n", "c.py": "x = 1\n"}),
        (
            {"a.py": "import os\nfrom os import sep\nx = os.name\n"},
            {"a.py": "from os import sep\nx = 'posix'\n"},
        ),
        (
            {"a.py": "class A:\n    def f(self):\n        self.v = 1\n    x = 0\n"},
            {"a.py": "class A:\n    def f(self):\n        pass\n    x = 0\n    @property\n    def v(self): return 1\n"},
        ),
    ],
    ids=["renamed", "extracted", "moved", "file moved", "import dropped", "property"],
)
def test_edits_that_cannot_be_undone_apart_are_one_group(old, new):
    edits = Edits(old, new)
    assert len(edits.all) > 1 and len(Grouping(edits).independent()) == 1


@given(*[st.lists(st.sampled_from(["a = 1", "a = 2", "b = a", "f(a)", "f(a, b)", "del b"]), max_size=8)] * 2)
def test_undoing_every_edit_gives_the_old_code(old, new):
    before, after = ("".join(f"{line}\n" for line in it) for it in (old, new))
    edits = Edits({"a.py": before}, {"a.py": after})
    assert edits.undone(edits.all) == ({} if old == new else {"a.py": before})


def test_undoing_one_edit_keeps_the_others():
    edits = edits_of(("scale = 1", "scale = 2"), ("max(q)", "min(q)"))
    text = edits.undone(edits.all[1:])["agent.py"]
    assert ast.dump(ast.parse(text)) == ast.dump(ast.parse(OLD.replace("scale = 1", "scale = 2")))


def test_any_other_file_and_broken_python_are_read_by_lines():
    config = "a: 1\r\n\r\nb: 2"
    edits = Edits({"c.yaml": config}, {"c.yaml": config.replace("1", "3")})
    assert [(it.line, it.function) for it in edits.all] == [(1, "")]
    assert edits.undone(edits.all) == {"c.yaml": config + "\n"}
    assert [it.line for it in split_statements("a.py", "x = (\ny = 1\n")] == [1, 2]


METHODS = {
    "f": "    @staticmethod\n    def f(x):\n        y = x + 1\n        return y\n",
    "g": "    def g(self, x):\n        self.x = x\n        self.y = x\n        return x * 2\n",
    "h": "    def h(self, x):\n        return x - 3\n",
}


def class_of(order):
    return "class A:\n" + "".join(METHODS[it] for it in order)


@pytest.mark.parametrize("order", ["fgh", "fhg", "gfh", "ghf", "hfg", "hgf"])
def test_each_function_is_undone_in_its_own_place_among_moved_methods_and_new_helpers(order):
    helper = "def less(x):\n    return x - 3\n"
    changes = {"f": ("x + 1", "x + 5"), "g": ("        self.y = x\n", ""), "h": ("x - 3", "less(x)")}

    def new_but_for(kept):
        text = class_of(order)
        for name in changes.keys() - {kept}:
            text = text.replace(*changes[name])
        return text + helper

    edits = Edits({"a.py": class_of("fgh")}, {"a.py": new_but_for(None)})
    assert sorted(it.function for it in edits.all) == ["f", "g", "h", "less", "less"]
    for name in changes:
        assert edits.undone([it for it in edits.all if it.function == name]) == {"a.py": new_but_for(name)}
