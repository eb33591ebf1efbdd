import pytest
from hypothesis import given, strategies as st

from rlrun.runs.redaction import redact


@pytest.mark.parametrize(
    ("given", "masked"),
    [
        ({"env": {"apiKey": "s3", "id": "x"}}, {"env": {"apiKey": "***", "id": "x"}}),
        (
            {"AWS_SECRET_ACCESS_KEY": "s3", "env.kwargs.password": 1234},
            {"AWS_SECRET_ACCESS_KEY": "***", "env.kwargs.password": "***"},
        ),
        (["train.py", "--hf-token", "s3", "--seed", "1"], ["train.py", "--hf-token", "***", "--seed", "1"]),
        (("--api_key=s3", "env.kwargs.token=s3"), ("--api_key=***", "env.kwargs.token=***")),
        ("export WANDB_API_KEY='s 3' && run", "export WANDB_API_KEY='***' && run"),
        ("run --password s3 --fast", "run --password *** --fast"),
        ("git+https://me:s@3@host/repo.git@v1", "git+https://***@host/repo.git@v1"),
        ("https://host/a?key=s3&page=2&access_token=s3", "https://host/a?key=***&page=2&access_token=***"),
        ("env.kwargs={api_key:s3,g:9}", "env.kwargs={api_key:***,g:9}"),
        ("bad kwargs {'secret': 's3', 'g': 9}", "bad kwargs {'secret': '***', 'g': 9}"),
        ("Authorization: Bearer abcdefgh.123", "Authorization: ***"),
        ("lr: 0.1\ntoken: s3\n", "lr: 0.1\ntoken: ***\n"),
    ],
)
def test_a_secret_is_masked_and_its_surroundings_are_kept(given, masked):
    assert redact(given) == masked
    assert redact(masked) == masked


@pytest.mark.parametrize(
    "harmless",
    [
        {"score": {"key": "eval/return"}, "max_tokens": 5, "tokenizer": "x", "token": None, "use_token": True},
        "score.key=eval/return me@example.invalid https://host/@me",
        ["--tokens", "5"],
    ],
)
def test_what_only_resembles_a_secret_is_kept(harmless):
    assert redact(harmless) == harmless


def test_the_value_of_a_secret_variable_is_masked_under_any_name(monkeypatch):
    monkeypatch.setenv("MY_SERVICE_TOKEN", "long-enough")
    monkeypatch.setenv("USE_TOKEN", "true")
    assert redact({"note": "true, it is long-enough"}) == {"note": "true, it is ***"}


@given(st.lists(st.sampled_from(["token", "=", ":", " ", "'", '"', "://", "@", "--", "a", "\n", "?"])).map("".join))
def test_any_text_keeps_its_lines(text):
    assert redact(text).count("\n") == text.count("\n")
