from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.release.suite.load import load_suite


def test_defaults_and_a_matrix_cannot_multiply_a_suite_without_limit():
    axis = list(range(100))
    text = f"seeds: 1\ndefaults: {{command: {list(range(300))}}}\ncases:\n  a: {{matrix: {{m: {axis}, n: {axis}}}}}"
    Path("suite.yaml").write_text(text)
    with pytest.raises(UsageError, match="line 4: the cases expand to over 2,000,000 values"):
        load_suite(Path("suite.yaml"))


def suite_of(text):
    Path("suite.yaml").write_text(text.replace("_", "\u00a0"), encoding="utf-8")
    return load_suite(Path("suite.yaml"))


@pytest.mark.parametrize(
    ("text", "line", "name"),
    [
        ("cases:\n  a:\n____command: x\n    floor: 1\n", 3, "no-break space"),
        ("cases:\n  a:\n    command:_x\n\n    floor: 1\n", 3, "no-break space"),
        ("cases:\n  a:\n    command:\n    -_x\n", 4, "no-break space"),
        ("cases:\n  a:\n    command: [x,_y]\n", 3, "no-break space"),
        ("# a_comment\ncases:\n_\n  a: {command: x}\n", 3, "no-break space"),
        ("cases:\n  a:\n    command: python_train.py\n", 3, "no-break space"),
        ("cases:\n  a:\n    command: x_# comment\n", 3, "no-break space"),
        ("cases:\n\u3000a: {command: x}\n", 2, "ideographic space"),
        ("cases:\n  a:\n    command: [tr\u200bain.py]\n", 3, "zero width space"),
        ("seeds: 2\n\ufeffcases:\n  a: {command: x}\n", 2, "zero width no-break space"),
        ("cases:\n  a:\u2028    command: x\n", 2, "line separator"),
    ],
)
def test_an_invisible_character_in_a_suite_is_named_with_its_line(text, line, name):
    with pytest.raises(UsageError, match=rf"line {line}: there is an invisible character here: U\+\w+, {name}\."):
        suite_of(text)


def test_an_invisible_character_may_be_in_quotes_a_comment_or_between_words():
    case = suite_of(
        "#_\ncases: #_\n  a:\n    command: x 'y_z'\n    variables: {A: '_', B: b_c, C: d\u200de}\n#_"
    ).cases["a"]
    assert (case.command, case.variables) == (("x", "y\u00a0z"), {"A": "\u00a0", "B": "b\u00a0c", "C": "d\u200de"})
