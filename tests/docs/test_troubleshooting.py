from tests.support.docs import blocks, run_guide


def test_the_page_quotes_the_errors_as_they_are_printed():
    said = " ".join(run_guide("guides/troubleshooting.md").split())
    (quoted,) = blocks("guides/troubleshooting.md", "text")
    assert [line for line in quoted.splitlines() if line not in said] == []
