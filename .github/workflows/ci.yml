name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

# The real data sets keep their owners' terms and are not here, so their tests are skipped.
jobs:
  make:
    if: github.event_name != 'schedule'
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11", targets: lint test docs }
          - { os: ubuntu-latest, python: "3.13", targets: demo test test-package }
          - { os: ubuntu-latest, python: "3.11", targets: test-oldest test-bounds }
          - { os: macos-latest, python: "3.13", targets: test } # ARM
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # test-package installs from this clone, which uv cannot do if it is shallow.
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'macOS'
        run: brew install libomp
      - run: make ${{ matrix.targets }}

  windows:
    if: github.event_name != 'schedule'
    runs-on: windows-latest
    env: { OMP_NUM_THREADS: 1, OPENBLAS_NUM_THREADS: 1 }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: python -m pip install -e ".[test]"
      - run: python -m pytest -q -n 2 --dist loadgroup

  pre-releases:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    env: { PIP_PRE: 1 }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.x"
      - run: make test
