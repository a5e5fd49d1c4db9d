# Written by `python -m sanmatrix init --workflow`. Every job comes from matrix.toml, through
# `nox -s plan`, and the `report` job is the verdict.
name: Verification

on:
  pull_request:
    paths:
      - "tasks/**"
      - "corpus/**"
      - "matrix.toml"
      - "noxfile.py"
      - "pyproject.toml"
      - ".github/workflows/verification.yml"
  schedule:
    - cron: "30 2 * * *"
    - cron: "0 4 * * 0" # The plan job knows the weekly run by this text.
  workflow_dispatch:
    inputs:
      profile:
        description: Reliability profile
        type: choice
        options: [soak, ci, smoke]
        default: soak
  release:
    types: [published]

permissions: {}

concurrency:
  group: verification-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

env:
  # A URL or a path for pip. sanmatrix is not published, so its bare name is someone else's.
  SANMATRIX_REQUIREMENT: "."
  # An installed tool holds its own path, so a cache must come back to the same folder.
  SANMATRIX_CACHE: ~/.sanmatrix

defaults:
  run:
    shell: bash

jobs:
  plan:
    name: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      event: ${{ steps.plan.outputs.event }}
      stage1: ${{ steps.plan.outputs.stage1 }}
      stage2: ${{ steps.plan.outputs.stage2 }}
      stage3: ${{ steps.plan.outputs.stage3 }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install sanmatrix
        run: python -m pip install "${SANMATRIX_REQUIREMENT:?set it at the top of the workflow}"
      # The plan counts files, which may lie in submodules.
      - name: Ask for submodules
        id: checkout
        run: nox -s plan -- --checkout
      - uses: actions/checkout@v7
        if: steps.checkout.outputs.submodules != 'false'
        with:
          persist-credentials: false
          submodules: recursive
      - name: Plan
        id: plan
        env:
          TRIGGER: ${{ github.event_name }}
          SCHEDULE: ${{ github.event.schedule }}
          PROFILE: ${{ inputs.profile }}
        run: |
          case "$TRIGGER $SCHEDULE" in
            "schedule 0 4 * * 0") nox -s plan -- --event weekly ;;
            schedule*) nox -s plan -- --event nightly ;;
            workflow_dispatch*) nox -s plan -- --event manual --profile "$PROFILE" ;;
            *) nox -s plan -- --event "$TRIGGER" ;;
          esac
      - uses: actions/upload-artifact@v7
        with:
          name: plan
          path: build/plan.json
          overwrite: true
          retention-days: ${{ steps.plan.outputs.event == 'weekly' && 90 || 30 }}

  stage1:
    name: ${{ matrix.session }} ${{ matrix.args }}
    needs: [plan]
    # An empty matrix is an error, so an empty stage is skipped. Only a failure stops later ones.
    if: >-
      !cancelled() && needs.plan.outputs.stage1 != '[]'
      && !contains(needs.*.result, 'failure') && !contains(needs.*.result, 'cancelled')
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.stage1) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.timeout }}
    permissions:
      contents: read
    env:
      SESSION: ${{ matrix.session }}
      ARGS: ${{ matrix.args }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: ${{ matrix.submodules }}
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install sanmatrix
        run: python -m pip install "${SANMATRIX_REQUIREMENT:?set it at the top of the workflow}"
      - name: Set up the runner
        if: matrix.setup != ''
        env:
          SETUP: ${{ matrix.setup }}
        run: bash -ex -c "$SETUP"
      - name: Put Homebrew on PATH
        if: matrix.kind == 'alive2' && runner.os == 'Linux'
        run: echo /home/linuxbrew/.linuxbrew/bin >> "$GITHUB_PATH"
      - name: Restore the tools
        id: cache
        uses: actions/cache/restore@v6
        with:
          path: ${{ env.SANMATRIX_CACHE }}/tools
          key: ${{ matrix.cache_key }}
          # A release trusts nothing that another run has left.
          lookup-only: ${{ github.event_name == 'release' }}
      - name: Provision
        id: provision
        # The cell meets the same error, and puts it into its record.
        continue-on-error: true
        run: nox -s provision -- "$SESSION"
      # Before the cell, which may fail; and only when whole, because an entry never changes.
      - name: Save the tools
        if: >-
          steps.provision.outcome == 'success' && steps.cache.outputs.cache-hit != 'true'
          && github.event_name != 'release'
        uses: actions/cache/save@v6
        with:
          path: ${{ env.SANMATRIX_CACHE }}/tools
          key: ${{ matrix.cache_key }}
      - name: Run the cell
        run: |
          read -ra words <<< "$ARGS"
          nox -s "$SESSION" -- "${words[@]}"
      - name: Upload the results
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.artifact }}
          path: build/results
          overwrite: true
          retention-days: ${{ needs.plan.outputs.event == 'weekly' && 90 || 30 }}

  stage2:
    name: ${{ matrix.session }} ${{ matrix.args }}
    needs: [plan, stage1]
    # An empty matrix is an error, so an empty stage is skipped. Only a failure stops later ones.
    if: >-
      !cancelled() && needs.plan.outputs.stage2 != '[]'
      && !contains(needs.*.result, 'failure') && !contains(needs.*.result, 'cancelled')
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.stage2) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.timeout }}
    permissions:
      contents: read
    env:
      SESSION: ${{ matrix.session }}
      ARGS: ${{ matrix.args }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: ${{ matrix.submodules }}
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install sanmatrix
        run: python -m pip install "${SANMATRIX_REQUIREMENT:?set it at the top of the workflow}"
      - name: Set up the runner
        if: matrix.setup != ''
        env:
          SETUP: ${{ matrix.setup }}
        run: bash -ex -c "$SETUP"
      - name: Put Homebrew on PATH
        if: matrix.kind == 'alive2' && runner.os == 'Linux'
        run: echo /home/linuxbrew/.linuxbrew/bin >> "$GITHUB_PATH"
      - name: Restore the tools
        id: cache
        uses: actions/cache/restore@v6
        with:
          path: ${{ env.SANMATRIX_CACHE }}/tools
          key: ${{ matrix.cache_key }}
          # A release trusts nothing that another run has left.
          lookup-only: ${{ github.event_name == 'release' }}
      - name: Provision
        id: provision
        # The cell meets the same error, and puts it into its record.
        continue-on-error: true
        run: nox -s provision -- "$SESSION"
      # Before the cell, which may fail; and only when whole, because an entry never changes.
      - name: Save the tools
        if: >-
          steps.provision.outcome == 'success' && steps.cache.outputs.cache-hit != 'true'
          && github.event_name != 'release'
        uses: actions/cache/save@v6
        with:
          path: ${{ env.SANMATRIX_CACHE }}/tools
          key: ${{ matrix.cache_key }}
      - name: Run the cell
        run: |
          read -ra words <<< "$ARGS"
          nox -s "$SESSION" -- "${words[@]}"
      - name: Upload the results
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.artifact }}
          path: build/results
          overwrite: true
          retention-days: ${{ needs.plan.outputs.event == 'weekly' && 90 || 30 }}

  stage3:
    name: ${{ matrix.session }} ${{ matrix.args }}
    needs: [plan, stage1, stage2]
    # An empty matrix is an error, so an empty stage is skipped. Only a failure stops later ones.
    if: >-
      !cancelled() && needs.plan.outputs.stage3 != '[]'
      && !contains(needs.*.result, 'failure') && !contains(needs.*.result, 'cancelled')
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.stage3) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.timeout }}
    permissions:
      contents: read
    env:
      SESSION: ${{ matrix.session }}
      ARGS: ${{ matrix.args }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: ${{ matrix.submodules }}
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install sanmatrix
        run: python -m pip install "${SANMATRIX_REQUIREMENT:?set it at the top of the workflow}"
      - name: Set up the runner
        if: matrix.setup != ''
        env:
          SETUP: ${{ matrix.setup }}
        run: bash -ex -c "$SETUP"
      - name: Put Homebrew on PATH
        if: matrix.kind == 'alive2' && runner.os == 'Linux'
        run: echo /home/linuxbrew/.linuxbrew/bin >> "$GITHUB_PATH"
      - name: Restore the tools
        id: cache
        uses: actions/cache/restore@v6
        with:
          path: ${{ env.SANMATRIX_CACHE }}/tools
          key: ${{ matrix.cache_key }}
          # A release trusts nothing that another run has left.
          lookup-only: ${{ github.event_name == 'release' }}
      - name: Provision
        id: provision
        # The cell meets the same error, and puts it into its record.
        continue-on-error: true
        run: nox -s provision -- "$SESSION"
      # Before the cell, which may fail; and only when whole, because an entry never changes.
      - name: Save the tools
        if: >-
          steps.provision.outcome == 'success' && steps.cache.outputs.cache-hit != 'true'
          && github.event_name != 'release'
        uses: actions/cache/save@v6
        with:
          path: ${{ env.SANMATRIX_CACHE }}/tools
          key: ${{ matrix.cache_key }}
      - name: Run the cell
        run: |
          read -ra words <<< "$ARGS"
          nox -s "$SESSION" -- "${words[@]}"
      - name: Upload the results
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.artifact }}
          path: build/results
          overwrite: true
          retention-days: ${{ needs.plan.outputs.event == 'weekly' && 90 || 30 }}

  report:
    name: report
    needs: [plan, stage1, stage2, stage3]
    # GitHub counts a skipped job as a pass, so the gate is never skipped.
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      security-events: write # for the SARIF upload
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install sanmatrix
        run: python -m pip install "${SANMATRIX_REQUIREMENT:?set it at the top of the workflow}"
      - uses: actions/download-artifact@v8
        with:
          name: plan
          path: build
      - uses: actions/download-artifact@v8
        with:
          pattern: results-*
          path: build/artifacts
      - name: Report
        run: |
          mkdir -p build/artifacts
          nox -s report -- build/artifacts --plan build/plan.json
      - name: Upload the report
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: build/report
          overwrite: true
          retention-days: ${{ needs.plan.outputs.event == 'weekly' && 90 || 30 }}
      - name: Upload the findings
        if: >-
          !cancelled() && hashFiles('build/report/findings.sarif') != ''
          && !github.event.pull_request.head.repo.fork
        # Code scanning may be switched off, which says nothing about the code.
        continue-on-error: true
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: build/report/findings.sarif
          # Events run different cells, so one must not close the alerts of another.
          category: sanmatrix-${{ needs.plan.outputs.event }}
      # A job that broke on a second attempt may have left the first attempt's record.
      - name: Fail if a job failed
        if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')
        run: |
          echo "::error::A job failed or was cancelled, although the records pass."
          exit 1
