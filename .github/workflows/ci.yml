name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", targets: lint test docs }
          - { python: "3.13", targets: demo test test-package }
          - { python: "3.11", targets: test-oldest test-bounds }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # The real data sets keep their owners' terms and are not here, so their tests are skipped.
      - run: make ${{ matrix.targets }}
