from rlrun.digest import digest, json_digest


def test_digests_keep_the_values_that_name_stored_folders():
    assert digest(b"abc") == "ba7816bf8f01cfea"
    assert digest(b"abc", 6) == "ba7816"
    assert json_digest({"b": [1], "a": None}, 20) == digest(b'{"a": null, "b": [1]}', 20)
