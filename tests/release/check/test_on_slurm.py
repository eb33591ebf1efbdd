"""`rlrun release-check` on a real Slurm."""

import json

from tests.support.cluster import ON_THE_CLUSTER, cluster, shared_cluster, wait_until  # noqa: F401
from tests.support.library import SUITE, Library

pytestmark = ON_THE_CLUSTER
ON_SLURM = ("--partition", "gpu")


def test_a_dead_canary_keeps_its_case_out_of_the_array(cluster, tmp_path):  # noqa: F811
    broken = '  broken:\n    command: [sh, -c, "echo broken >> $TOY_CALLS; exit 1"]\n'
    library = Library(tmp_path, f"canary_above: 5{SUITE}{broken}")
    cases = library.check("v1", *ON_SLURM, expect=1)["cases"]
    assert (cases["toy"]["verdict"], cases["broken"]["verdict"]) == ("new", "failed")
    assert (len(library.calls()), library.calls().count("broken")) == (4, 1)


def test_a_detached_check_reaches_its_verdict_on_the_code_that_it_was_given(cluster, tmp_path):  # noqa: F811
    setup = 'setup: {command: [sh, -c, "echo setup $SLURM_JOB_ID >> $TOY_CALLS"], inherit: true, in_job: true}'
    library = Library(tmp_path, setup + SUITE)
    library.commit()
    library.set_mean(130)
    gate = {"TOY_GATE": str(tmp_path / "gate")}
    command = ("v2", "--baseline", "main", "--seeds", 2, "--budget", 30, "--detach", *ON_SLURM)
    job = library.check(*command, env=gate)["job"]
    assert library.check(*command, env=gate)["job"] == job

    library.set_mean(0)
    library.commit()
    library.write("rlrun-suite.yaml", "no suite")
    (tmp_path / "gate").touch()
    wait_until(lambda: not cluster.queue(), timeout=600)
    record = library.record("v2")
    case = record["cases"]["toy"]
    assert (record["verdict"], round(case["scores"][0] - case["baseline"]["old_scores"][0])) == ("pass", 30)
    assert record["budget"] == 30
    calls = library.calls()
    assert len(calls) == 6 and sum(call.removeprefix("setup ").isdecimal() for call in calls) == 2

    library.git("reset", "--hard", "HEAD~")
    library.set_mean(130)
    assert json.loads(library.run(*command, "--json").stdout)["cases"] == record["cases"]
    assert library.calls() == calls
