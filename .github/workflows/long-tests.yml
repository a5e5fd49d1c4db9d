name: Long tests

on:
  schedule:
    - cron: "41 1 * * *"
  workflow_dispatch:

permissions: {}

jobs:
  long-tests:
    name: long-tests
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends wine wine64
      - run: python3 -m venv .venv && .venv/bin/pip install -q . && .venv/bin/nox -s long-tests

  # Elsewhere the tests of proofs have only recorded answers.
  proofs:
    name: proofs
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install Homebrew's alive-tv
        run: |
          brew=/home/linuxbrew/.linuxbrew/bin/brew
          "$brew" install alive2
          program="$("$brew" --prefix alive2)/bin/alive-tv"
          "$program" --version
          echo "ALIVE_TV=$program" >> "$GITHUB_ENV"
      - run: python3 -m venv .venv && .venv/bin/pip install -q . && .venv/bin/nox -s tests -- -m "slow or not slow" tests/kinds/alive2
