name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    name: Python ${{ matrix.python }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    defaults:
      run:
        # Stops at the first failing line, on Windows too.
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Install
        run: python -m pip install --quiet -c constraints.txt -e '.[dev]'
      - name: Lint
        run: |
          ruff check .
          ruff format --check .
          mypy
          lint-imports
      - name: Test
        if: ${{ !cancelled() }}
        run: pytest -n auto
        env:
          # The tests write their own files without naming an encoding.
          PYTHONUTF8: "1"
      - name: Slow tests, with the commands' recorded output
        if: ${{ !cancelled() && runner.os == 'Linux' }}
        run: pytest -n auto -m slow
      # Some runs are on a rebuilt copy that a download does not give. .ci/run checks those too.
      - name: Check the tables, and recompute the scores from the benchmarks' data
        if: ${{ !cancelled() }}
        run: crisisbench tables --check --no-strict --readme README.md
