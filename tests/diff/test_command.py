"""`rlrun diff` and bisection by it, run as a user would."""

import html
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.program import rlrun
from tests.support.projects import commit, git, write

# Q-learning in NumPy, on a Gymnasium environment.
TABULAR = """\
import json, sys
import gymnasium as gym, numpy as np

def target(reward, best, terminated):
    future = 0.9 * best
    return reward + (1 - terminated) * future

def choose(values, rng):
    noise = rng.normal(size=len(values))
    return int(np.argmax(values + 0.1 * noise))

seed = None if "unseeded" in sys.argv else int(sys.argv[1])
env, rng = gym.make("FrozenLake-v1"), np.random.default_rng(seed)
q, (state, _) = np.full((16, 4), json.load(open("start.json"))["value"]), env.reset(seed=0)
for _ in range(300):
    action = choose(q[state], rng)
    after, reward, terminated, truncated, _ = env.step(action)
    q[state, action] = target(reward, q[after].max(), terminated)
    state = env.reset()[0] if terminated or truncated else after
"""
REFACTORED = TABULAR.replace("noise", "jitter").replace("future", "onward").replace("def choose", "def pick")
REFACTORED = REFACTORED.replace("= choose", "= pick")
UNMASKED = REFACTORED.replace("(1 - terminated) * ", "")

# A critic that learns towards a slow copy of itself, with an evaluation that has no seed. It starts dozens of times,
# and does so sooner without garbage collections.
TORCH = """\
import atexit, copy, gc, sys; gc.disable(); atexit.register(gc.freeze)
import gymnasium as gym, torch

torch.manual_seed(0)
if "evaluates" in sys.argv:
    env = gym.make("CartPole-v1")
    env.reset(), env.step(0)
net = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
slow, optimizer = copy.deepcopy(net), torch.optim.Adam(net.parameters(), 1e-3)
for _ in range(60):
    x = torch.randn(64, 8)
    loss = (net(x) - (1 + 0.99 * slow(x).detach())).square().sum() / 3
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for ours, theirs in zip(net.parameters(), slow.parameters()):
        theirs.data.lerp_(ours.data, 0.005)
"""
REORDERED = TORCH.replace(".square().sum() / 3", ".div(3**0.5).square().sum()")
INITIALISE = "net[0].bias.data.zero_()\n"


def suite(**cases):
    commands = {name: {"command": ["{python}", "train.py", "{seed}", *more]} for name, more in cases.items()}
    return {"rlrun-suite.yaml": json.dumps({"cases": commands})}


def start(script=TABULAR, **cases):
    return commit({"train.py": script, "start.json": '{\n"value": 1.0\n}\n', **suite(**cases or {"toy": []})})


def diff(*arguments, expect, **settings):
    return json.loads(rlrun("diff", "--json", *arguments, expect=expect, **settings).stdout)["cases"]


def test_a_refactoring_is_identical_and_a_run_without_a_seed_is_unrepeatable():
    start(toy=[], unseeded=["unseeded"])
    write({"train.py": REFACTORED})
    found = diff("HEAD", expect=3)
    assert (found["toy"]["verdict"], found["toy"]["step"]) == ("identical", 300)
    assert "the whole run" in found["toy"]["reason"] and "no torch optimiser" in found["toy"]["reason"]
    assert (found["unseeded"]["verdict"], found["unseeded"]["stage"]) == ("unrepeatable", "action")


def test_a_bug_among_harmless_edits_is_shown_as_code():
    start()
    commit({"train.py": UNMASKED})
    lines = [line.strip() for line in rlrun("diff", "HEAD~", "HEAD", expect=1).stdout.splitlines()]
    assert lines[0] == "toy: different"
    assert "the action of step" in lines[1] and "Undoing the one below removes the difference" in lines[1]
    assert [line[:3] for line in lines[2:4]] == ["old", "new"] and lines[2][3:] != lines[3][3:]
    patch = ["- return reward + (1 - terminated) * future", "+ return reward + onward"]
    assert lines[4:] == ["train.py:6, in target", *patch]


def test_a_line_of_a_config_can_be_the_cause():
    start()
    write({"start.json": '{\n"value": 0.0\n}\n'})
    found = diff("HEAD", expect=1)["toy"]
    assert [(it["file"], it["line"]) for it in found["suspects"]] == [("start.json", 2)] and found["confirmed"]


def test_an_installed_copy_is_traced_and_undone():
    """Each commit names a folder outside its snapshot, which holds a copy of its library."""
    start("import sys\nsys.path.insert(0, open('where.bin').read()[1:])\nimport library\n")
    for folder, library in (("old", TABULAR), ("new", UNMASKED)):
        write({f"{folder}/library.py": library})
        commit({"library.py": library, "where.bin": f"\0{Path(folder).absolute()}"})
    found = diff("HEAD~", "HEAD", expect=1)["toy"]
    assert [(it["file"], it["function"]) for it in found["suspects"]] == [("library.py", "target")]
    assert found["confirmed"]


def test_without_a_changed_line_it_points_to_changed_settings():
    git("tag", "v1", start())
    older, newer = ({"command": ["{python}", "train.py", seed]} for seed in "12")
    git("tag", "v2", commit({"rlrun-suite.yaml": json.dumps({"cases": {"toy": newer | {"before": {"v2": older}}}})}))
    found = diff("v1", "v2", expect=1)["toy"]
    assert "No changed line had run" in found["reason"] and found["suspects"] == []
    assert [it.split(":")[0] for it in found["changes"]] == ["setting suite.command"]


def test_a_crash_is_a_difference_only_in_the_new_commit_and_other_programs_get_no_verdict():
    start(f"import sys\nif 'plain' in sys.argv: sys.exit()\n{TABULAR}", toy=[], plain=["plain"])
    commit({"train.py": Path("train.py").read_text().replace("0.9 * best", "0.9 * bset")})
    found = diff("HEAD~", "HEAD", expect=1)
    assert (found["toy"]["stage"], [it["line"] for it in found["toy"]["suspects"]]) == ("crash", [7])
    assert "NameError" in found["toy"]["reason"] and "at train.py:7." in found["toy"]["reason"]
    assert found["plain"]["verdict"] == "inconclusive" and "nothing to compare" in found["plain"]["reason"]
    assert diff("HEAD", "HEAD~", "--case", "toy", expect=3)["toy"]["reason"].startswith("HEAD: The script crashed")


def test_another_order_of_the_same_maths_is_rounding_even_beside_an_evaluation_without_a_seed():
    start(TORCH.replace("slow, optimizer =", INITIALISE + "slow, optimizer ="), toy=["evaluates"])
    rearranged = REORDERED.replace("Adam(net.parameters()", "Adam([*net.parameters()][::-1]")
    write({"train.py": rearranged.replace("for _ in", INITIALISE + INITIALISE.replace("net", "slow") + "for _ in")})
    found = diff("HEAD", expect=0)["toy"]
    assert [found[it] for it in ("verdict", "stage", "update", "optimisers_only")] == ["rounding", "gradient", 1, True]
    assert "60 updates" in found["reason"]


def test_a_bug_that_starts_as_small_as_rounding_and_comes_after_some_is_different():
    start(TORCH)
    write({"train.py": REORDERED.replace("0.005", "0.006")})
    found = diff("HEAD", expect=1)["toy"]
    assert (found["stage"], [it["line"] for it in found["suspects"]]) == ("gradient", [17]) and found["update"] > 1


def test_a_small_bug_in_some_batches_is_not_taken_for_a_kink():
    start(TORCH)
    write({"train.py": REORDERED.replace("(1 + 0.99", "(1 + 0.002 * (_ % 10 == 9) + 0.99")})
    found = diff("HEAD", "--no-suspects", expect=1)["toy"]
    assert (found["stage"], found["update"]) == ("gradient", 10)


def test_a_train_case_shows_the_updates_of_rlruns_own_optimiser():
    cases = {"cases": {"ppo": {"train": ["algo=ppo", "algo.hidden=[8]", "compile=true", "logger=wandb"]}}}
    commit({"rlrun-suite.yaml": json.dumps(cases)})
    found = diff("HEAD", "--updates", 3, expect=0)["ppo"]
    assert (found["verdict"], found["update"]) == ("identical", 3) and found["step"] > 0


def test_bisection_finds_the_first_commit_that_computes_differently_with_one_run_of_each():
    first = start()
    scripts = [REFACTORED, "(", REFACTORED + "# mended\n", UNMASKED, UNMASKED + "# after\n"]
    commits = [commit({"train.py": script}) for script in scripts]
    arguments = ["--good", first, "--bad", "HEAD", "--case", "toy", "--measure", "computation", "--json"]
    found = json.loads(rlrun("bisect", *arguments).stdout)
    assert (found["commit"], found["measure"]) == (commits[3], "computation")
    assert len(list(Path("runs").glob("*/toy-since-*/*/job.log"))) == 1 + len(found["steps"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent"], "absent"),
        (["HEAD", "HEAD", "HEAD"], "one or two git refs"),
        (["HEAD~..HEAD"], "two ends"),
        (["HEAD", "--case", "tyo"], "toy"),
        (["HEAD", "--updates", "0"], "--updates"),
    ],
)
def test_bad_arguments_are_refused(arguments, words):
    start()
    assert words in rlrun("diff", *arguments, expect=2).stderr


def test_a_check_names_the_line_of_a_regression_in_every_report():
    scored = TABULAR + "print('score', 100 * target(0, 1, True) + rng.normal())\n"
    case = {"command": ["{python}", "train.py", "{seed}"], "score": {"pattern": "score (.+)"}, "seeds": 3}
    case |= {"lower_is_better": True, "scale": 100}
    files = {"start.json": '{"value": 1.0}', "rlrun-suite.yaml": json.dumps({"cases": {"toy": case}})}
    git("tag", "v1", commit({"train.py": scored, **files}))
    write({"train.py": scored.replace("(1 - terminated) * future", "future + 0 * (reward < 1)")})
    shown = rlrun("release-check", "--tag", "v2", "--baseline", "v1", "--junit", "junit.xml", "logger=none", expect=1)
    found = json.loads(Path("releases/v2.json").read_text())["cases"]["toy"]["baseline"]["diff"]
    assert (found["verdict"], found["suspects"][0]["function"], found["confirmed"]) == ("different", "target", True)

    rlrun("report", "--out", "site")
    page = html.unescape(Path("site/release-v2.html").read_text())
    junit = "".join(ElementTree.parse("junit.xml").getroot().itertext())
    for text in (shown.stdout, Path("releases/v2.md").read_text(), junit, page):
        assert "Diff against v1: different." in text and "+ return reward + future + 0 * (reward < 1)" in text
