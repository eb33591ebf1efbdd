# Copy to .github/workflows/. It times each pull request against its base, and fails if anything is slower.
name: bench

on: pull_request

permissions:
  contents: read

jobs:
  bench:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0   # the base is run from its commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4   # compiled updates; an entry that no longer fits is never used
        with:
          path: ~/.cache/rlrun
          key: rlrun-${{ github.sha }}
          restore-keys: rlrun-
      - run: pip install --constraint constraints.txt '.[bench]'
      - name: Compare
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: rlrun bench --against "$BASE" --markdown "$RUNNER_TEMP/bench.md"
      - name: Write the job's summary
        if: always()
        run: cat "$RUNNER_TEMP/bench.md" >> "$GITHUB_STEP_SUMMARY"
