from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.config.compose import load_config, sweep
from rlrun.config.overrides import value_override
from rlrun.errors import UsageError
from rlrun.release.suite.load import load_suite
from tests.support.jobs import write_files

ENV = "name: mine\nid: CartPole-v1\nkwargs:\n"


def kwargs_of(text, encoding="utf-8"):
    Path("configs/env").mkdir(parents=True, exist_ok=True)
    Path("configs/env/mine.yaml").write_bytes(text.encode(encoding))
    return load_config(["env=mine"], [Path("configs")]).env.kwargs


def levels(spell):
    """Twelve keys, each of which names the one before nine times."""
    return "".join(f"  l{n}: {spell(n)}\n" for n in range(1, 13))


def references(template):
    return "  group: kwargs\n  l0: x\n" + levels(lambda n: repr(template.replace("#", str(n - 1)) * 9))


HOSTILE = {
    "aliases": ("  l0: &l0 x\n" + levels(lambda n: f"&l{n} [{f'*l{n - 1},' * 9}]"), "line 9: .*over 20,000 values"),
    "aliases of long text": (f"  a: &a {'x' * 30_000}\n  b: [{'*a,' * 1000}]", "line 5: .*characters"),
    "an alias of itself": ("  a: &a [*a]", "line 4: .*nested over 20"),
    "brackets": ("  a: " + "[" * 50 + "]" * 50, "line 4: .*nested over 20"),
    "size": ("#" * 1_000_000, "over 1,000,000 bytes"),
    "references": (references("${env.kwargs.l#}"), "l5: it expands to over 20,000 values"),
    "relative references": (references("${.l#}"), "l5: it expands to over 20,000 values"),
    "references by a resolver": (references("${oc.select:env.kwargs.l#,0}"), "l5: it expands to over 20,000 values"),
    "references in references": (references("${env.${.group}.l#}"), "over 10,000 references"),
    "nested references": ("  a: " + "${" * 2000 + "}" * 2000, "references nested over 20"),
    "a loop of references": ("  a: ['${..b}']\n  b: ['${..a}']", r"itself \(env.kwargs.a.0 -> env.kwargs.b.0 ->"),
    "a loop of defaults": ("defaults: [mine]", "`defaults` form a loop"),
    "a no-break space": ("\u00a0\u00a0a: 1", r"line 4: .*U\+00A0, no-break space"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_config_file_past_a_limit_is_refused(name):
    text, message = HOSTILE[name]
    with pytest.raises(UsageError, match=message):
        kwargs_of(ENV + text)


def test_defaults_that_multiply_are_refused():
    lists = {f"configs/env/f{n}.yaml": f"defaults: {[f'f{n + 1}@p{k}' for k in range(9)]}" for n in range(12)}
    write_files(Path(), lists | {"configs/env/f12.yaml": "a: 1"})
    with pytest.raises(UsageError, match="limit of 200 files"):
        kwargs_of("defaults: [f0]")


def test_ordinary_aliases_references_and_defaults_still_work():
    write_files(Path(), {"configs/env/base.yaml": "kwargs: {base: 1}", "configs/env/unused.yaml": "[" * 50})
    text = """
    a: &a {x: 1, y: "${env.kwargs.same.x}"}
    b: *a
    same: ${.a}
    which: b
    text: ${seed}-${env.kwargs.${.which}.x}-${oc.env:NOT_SET,3}-\\${plain}
    """
    found = kwargs_of(f"defaults: [base, _self_]\n{ENV}{text}")
    assert (found["base"], found["b"], found["text"]) == (1, {"x": 1, "y": 1}, "0-1-3-${plain}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_files_header_counts_however_it_was_saved(encoding):
    text = "# @package _global_\r\nenv: {name: mine, id: CartPole-v1, kwargs: {a: é}}\r\n"
    assert kwargs_of(text, encoding) == {"a": "é"}


@pytest.mark.parametrize(
    "override",
    [
        "algo.hidden=" + "[" * 2000 + "]" * 2000,
        "env.kwargs.a=" + "{a:" * 2000 + "1",
        "env.kwargs" + ".a" * 2000 + "=1",
        "env.kwargs.a='" + "${" * 2000 + "'",
        "algo.hidden=[" + "1," * 20_000 + "1]",
    ],
    ids=["brackets", "braces", "dots", "references", "items"],
)
def test_an_override_past_a_limit_is_refused_briefly_wherever_it_is_given(override):
    Path("suite.yaml").write_text(f"cases:\n  a:\n    train:\n    - {override}\n")
    for read in (lambda: load_config([override]), lambda: sweep([override]), lambda: load_suite(Path("suite.yaml"))):
        with pytest.raises(UsageError, match="which is the limit") as refusal:
            read()
        assert len(str(refusal.value)) < 200


def test_brackets_in_text_are_no_nesting():
    config = load_config([f"env.kwargs.a='{'[' * 30}'", f"run_dir={'(' * 30}"])
    assert (config.env.kwargs["a"], config.run_dir) == ("[" * 30, "(" * 30)


def test_a_python_value_has_the_same_limits():
    endless, wide = [], [1]
    endless.append(endless)
    for _ in range(12):
        wide = [wide] * 9
    for value, message in ((endless, "nested over 20"), (wide, "over 20,000 values")):
        with pytest.raises(UsageError, match=message):
            value_override("algo.hidden", value)
    assert value_override("algo.hidden", (np.int64(8), {"a": np.float32(0.5)})) == "algo.hidden=[8,{a:0.5}]"
    with pytest.raises(UsageError, match="nested over 20"):
        rlrun.train(seed=endless)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["seed=shuffle(range(1000000000000))"], "more than 100,000 runs"),
        (["seed=range(0,inf)"], "more than 100,000 runs"),
        (["seed=range(1000)", "algo.lr=range(1000)"], "more than 100,000 runs"),
        (["seed=range(0,1,0)"], "the step not 0"),
    ],
)
def test_an_endless_sweep_is_refused(overrides, message):
    with pytest.raises(UsageError, match=message):
        sweep(overrides)
