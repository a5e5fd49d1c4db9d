# Written by `python -m sanmatrix init --workflow`. Every job comes from matrix.toml, through
# `nox -s plan`, and the `report` job is the verdict.
name: Verification

on:
  pull_request:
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
  SANMATRIX_REQUIREMENT: "./vendor/sanmatrix"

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
      requirement: ${{ env.SANMATRIX_REQUIREMENT }}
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
    name: stage1
    needs: [plan]
    # It waits for the earlier stages. Which of its jobs they block, it finds out itself.
    if: >-
      !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.stage1 != '[]'
    permissions:
      contents: read
    uses: ./.github/workflows/verification-stage.yml
    with:
      stage: 1
      requirement: ${{ needs.plan.outputs.requirement }}
      days: ${{ needs.plan.outputs.event == 'weekly' && 90 || 30 }}

  stage2:
    name: stage2
    needs: [plan, stage1]
    # It waits for the earlier stages. Which of its jobs they block, it finds out itself.
    if: >-
      !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.stage2 != '[]'
    permissions:
      contents: read
    uses: ./.github/workflows/verification-stage.yml
    with:
      stage: 2
      requirement: ${{ needs.plan.outputs.requirement }}
      days: ${{ needs.plan.outputs.event == 'weekly' && 90 || 30 }}

  stage3:
    name: stage3
    needs: [plan, stage1, stage2]
    # It waits for the earlier stages. Which of its jobs they block, it finds out itself.
    if: >-
      !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.stage3 != '[]'
    permissions:
      contents: read
    uses: ./.github/workflows/verification-stage.yml
    with:
      stage: 3
      requirement: ${{ needs.plan.outputs.requirement }}
      days: ${{ needs.plan.outputs.event == 'weekly' && 90 || 30 }}

  report:
    name: report
    needs: [plan, stage1, stage2, stage3]
    # GitHub counts a skipped job as a pass, so the gate is never skipped.
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      actions: read # for the SARIF upload, in a private repository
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
