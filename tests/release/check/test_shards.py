from collections import Counter

from tests.support.library import TWO_CASES, Library


def test_shards_merge_into_the_verdict_of_the_whole_suite(tmp_path):
    library = Library(tmp_path)
    library.commit("v0.1")
    library.write("rlrun-suite.yaml", TWO_CASES)
    library.check("v0.1")
    library.set_mean(70)
    library.commit("v0.2")
    artifacts = tmp_path / "artifacts"

    def shard(part):
        library.run("v0.2", "--shard", f"{part}/2", env={"RLRUN_HOME": str(artifacts / str(part))})

    shard(1)
    assert "No shard of v0.2 has other" in library.run("v0.2", "--merge", artifacts, expect=2).stderr
    shard(2)
    assert "other code" in library.run("v0.2", "--ref", "v0.1", "--merge", artifacts, expect=2).stderr
    assert "same options" in library.run("v0.2", "--seeds", 4, "--merge", artifacts, expect=2).stderr
    merged = library.check("v0.2", "--merge", artifacts, expect=1)
    assert [case["verdict"] for case in merged["cases"].values()] == ["regressed"] * 2
    assert not merged["partial"]
    new_runs = Counter(call for call in library.calls() if call.startswith("70 "))
    diffed = [f"70 {case['trials'][0]['seed']}" for case in merged["cases"].values()]
    assert new_runs - Counter(set(new_runs)) == Counter(diffed)  # nothing else ran twice
