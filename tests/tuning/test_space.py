import pytest

from rlrun.errors import UsageError
from rlrun.tuning.checks import valid_points
from tests.support.tuning import space_of


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("a=8,2,4", "choice(2,4,8)"),
        ("a=shuffle(choice(relu,tanh,'1','a, <b>'))", "choice('1','a, <b>',relu,tanh)"),
        ("a=[64,64],[8]", "choice([64,64],[8])"),
        ("a=1,1.0,null", "choice(1.0,null)"),
        ("a=range(2,9)", "int(interval(2,8))"),
        ("a=range(32,128,32)", "choice(32,64,96)"),
        ("a=range(0,0.9,0.3)", "choice(0.0,0.3,0.6)"),
        ("a=interval(0,1)", "interval(0.0,1.0)"),
        ("a=tag(log,interval(1e-4,1e-2))", "tag(log,interval(0.0001,0.01))"),
        ("a=int(tag(log,interval(1,64)))", "tag(log,int(interval(1,64)))"),
        ("a=tag(log,range(1,1000000))", "tag(log,int(interval(1,999999)))"),
        ("algo=glob(*,exclude=sac)", "choice(dqn,ppo)"),
        ("dataset.id=choice(a/b-v0, a/c-v0)", "choice(a/b-v0,a/c-v0)"),
    ],
)
def test_every_form_of_sweep_is_read(given, read):
    space = space_of("hidden=[64,64]", "one=choice(4)", "run_dir=a,b", "launcher.sbatch.gres=a,b", given)
    assert list(map(str, space.dimensions)) == [read]
    assert list(map(str, space.fixed)) == ["hidden=[64,64]", "one=4", "run_dir=a,b", "launcher.sbatch.gres=a,b"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("a=1", "nothing to search"),
        ("a=interval(2,1)", "lower one first"),
        ("a=interval(1,1)", "lower one first"),
        ("a=interval(0,inf)", "finite"),
        ("a=interval(nan,1)", "finite"),
        ("a=interval(1,", "Cannot read"),
        ("a=int(interval(0,inf))", "Cannot read"),
        ("a=tag(log,interval(0,1))", "above 0"),
        ("a=tag(lgo,interval(1,2))", "only tag is log"),
        ("a=tag(log,choice(1,2))", "needs an interval"),
        ("a=range(5,1)", "no values"),
        ("a=range(1,5,0)", "step not 0"),
        ("a=1,2 a=3", "more than once"),
        ("seed=0,1", "--seeds"),
        ("launcher.cpus=1,2", "no effect on the score"),
    ],
)
def test_a_bad_range_is_refused(given, said):
    with pytest.raises(UsageError, match=said):
        space_of(*given.split())


def test_a_search_is_the_same_however_it_is_spelled_and_wherever_it_runs():
    one = space_of("n=1e4", "a=1,2", "b=x,y", "launcher.mem_gb=3", "env.kwargs.api_key=hunter2").description()
    assert one == space_of("b=choice(y,x)", "a=2,1", "n=10_000", "logger=none", "env.kwargs.api_key=x").description()
    assert "hunter2" not in str(one)


def test_a_drawn_number_is_short_and_stays_inside_its_interval():
    wide, narrow = space_of("a=interval(0,1)", "b=interval(0.9999,0.99999)").dimensions
    assert (wide.rounded(0.123456789), narrow.rounded(0.99991234567)) == (0.1235, 0.99991235)
    assert wide.rounded(1e-9) > 0 and wide.rounded(1 - 1e-9) < 1


def checked(space, problem):
    return valid_points(space, lambda points: [problem(**space.settings(point)) for point in points])


def test_a_value_that_never_starts_is_blamed_and_not_its_company():
    with pytest.raises(UsageError, match=r"could draw lr=-0\.99.*: lr is negative"):
        checked(space_of("a=x,y,z", "lr=interval(-1,1)"), lambda a, lr: "lr is negative" if float(lr) < 0 else None)


def test_values_that_clash_only_together_are_left_to_the_trials():
    space = space_of("batch=8,64", "envs=1,2")
    points = checked(space, lambda batch, envs: "too large" if (batch, envs) == ("64", "2") else None)
    assert {"batch": "64", "envs": "1"} in map(space.settings, points)


def test_an_interval_for_whole_numbers_gets_the_line_to_type():
    with pytest.raises(UsageError, match=r"'epochs=int\(interval\(2,8\)\)'"):
        checked(space_of("epochs=interval(2,8)"), lambda epochs: "epochs should be a valid integer")
