import pytest

from rlrun.diff.edits import Edits
from rlrun.diff.search import find_culprits

COUNT = 60
EDITS = Edits(*({"a.py": "".join(f"x{i} = {value}\nf({i})\n" for i in range(COUNT))} for value in (0, 1)))
ALL_RAN = {("a.py", edit.line): 0 for edit in EDITS.all}


def search(effect_of, coverage=ALL_RAN):
    """The numbers of the culprits, whether they are confirmed, and how many rounds that took."""
    searching, rounds = find_culprits(EDITS, {}, coverage), 0
    try:
        tries = next(searching)
        while True:
            rounds += 1
            tries = searching.send([effect_of({it.line // 2 for it in undone}) for undone in tries])
    except StopIteration as stop:
        return [it.line // 2 for it in stop.value.edits], stop.value.confirmed, rounds


def caused_by(*guilty, fragile=()):
    def effect_of(undone):
        if 0 < len(undone & set(fragile)) < max(2, len(fragile)):
            return "spoiled"
        return "goes" if undone >= set(guilty) else "moves" if undone & set(guilty) else "stays"

    return effect_of


@pytest.mark.parametrize("guilty", range(0, COUNT, 7))
def test_one_cause_is_found_and_confirmed_in_few_rounds(guilty):
    found, confirmed, rounds = search(caused_by(guilty))
    assert (found, confirmed) == ([guilty], True) and rounds <= 6


def test_the_edit_that_ran_last_is_tried_first():
    assert search(caused_by(40), ALL_RAN | {("a.py", 81): 5})[2] < search(caused_by(40))[2]


def test_edits_that_spoil_a_run_do_not_hide_the_cause():
    assert search(caused_by(20, fragile=(0, 21, 45)))[:2] == ([20], True)


def test_two_causes_are_both_found():
    found, confirmed, _ = search(caused_by(2, 30))
    assert (sorted(found), confirmed) == ([2, 30], True)


def test_a_cause_that_cannot_be_undone_is_an_unconfirmed_suspect():
    assert search(caused_by(5, fragile=(5,)))[:2] == ([5], False)


def test_no_edit_is_blamed_if_undoing_changes_nothing_or_none_ran():
    assert search(lambda undone: "stays")[:2] == ([], False)
    assert search(caused_by(5), coverage={}) == ([], False, 0)


TANGLED = """\
class Agent:
    def value(self, x):
        doubled = x * 2
        return doubled + 1

    def target(self, x):
        reward = x + 3
        future = self.value(x) * 9
        return reward + future

    def loss(self, x):
        return self.target(x) - x * 2
"""
HELPERS = """\
def twice(x):
    return x * 2


def paid(x):
    return x + 3


"""
TIDIED = HELPERS + TANGLED.replace("x * 2", "twice(x)").replace("x + 3", "paid(x)").replace("doubled", "both")


def searched_by_running(new):
    """The suspects' code, where the difference is that of `Agent().loss(5)`."""

    def loss(text):
        exec(text, names := {})
        return names["Agent"]().loss(5)

    def effect_of(undone):
        try:
            found = loss(edits.undone(undone)["a.py"])
        except NameError:
            return "spoiled"
        return "goes" if found == loss(TANGLED) else "stays" if found == loss(new) else "moves"

    edits = Edits({"a.py": TANGLED}, {"a.py": new})
    searching = find_culprits(edits, {}, {("a.py", line): 0 for line in range(1, 30)})
    with pytest.raises(StopIteration) as stop:
        tries = next(searching)
        while True:
            tries = searching.send(list(map(effect_of, tries)))
    assert stop.value.value.confirmed
    return {it.new.text.strip() for it in stop.value.value.edits}


def test_a_bug_is_singled_out_of_edits_that_shared_helpers_tie_together():
    assert searched_by_running(TIDIED.replace("* 9", "* 8")) == {"future = self.value(x) * 8"}


def test_a_bug_in_an_extracted_function_is_shown_with_its_call():
    assert searched_by_running(TIDIED.replace("+ 3", "+ 4")) == {"reward = paid(x)", "def paid(x):", "return x + 4"}
