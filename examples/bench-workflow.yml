# Copy to .github/workflows/. It times each pull request against its base, and fails if anything is slower.
# It needs no secret and no variable of the repository, so it runs on pull requests from forks too.
name: bench

on: pull_request

permissions:
  contents: read

jobs:
  bench:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0   # the base is run from its commit
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v5   # compiled updates; an entry that no longer fits is never used
        with:
          path: ~/.cache/rlrun
          key: rlrun-${{ github.sha }}
          restore-keys: rlrun-
      # In rlrun's own repository. Elsewhere, install the project and 'rlrun[bench] @ git+https://HOST/PATH@COMMIT'.
      # rlrun is not on PyPI, so never install it by its bare name.
      - run: pip install --constraint constraints.txt '.[bench]'
      - name: Compare
        env:
          # A pull request is checked out as a merge commit, whose first parent is the base branch as it is now.
          BASE: HEAD^1
        run: rlrun bench --against "$BASE" --markdown "$RUNNER_TEMP/bench.md"
      - name: Write the job's summary
        if: always()
        run: if [ -f "$RUNNER_TEMP/bench.md" ]; then cat "$RUNNER_TEMP/bench.md" >> "$GITHUB_STEP_SUMMARY"; fi
