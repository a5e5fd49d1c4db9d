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
      - ".github/workflows/verification-stage.yml"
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
      output: ${{ steps.plan.outputs.output }}
      requirement: ${{ env.SANMATRIX_REQUIREMENT }}
      stage1: ${{ steps.plan.outputs.stage1 }}
      stage2: ${{ steps.plan.outputs.stage2 }}
      stage3: ${{ steps.plan.outputs.stage3 }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Look for sanmatrix in the checkout
        id: source
        run: |
          path=$SANMATRIX_REQUIREMENT
          [[ $path == *://* || -f $path || -f $path/pyproject.toml ]] || echo absent=true >> "$GITHUB_OUTPUT"
      - name: Check out the submodule that holds it
        if: steps.source.outputs.absent == 'true'
        uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: recursive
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
          path: ${{ steps.plan.outputs.output }}/plan.json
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
      output: ${{ needs.plan.outputs.output }}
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
      output: ${{ needs.plan.outputs.output }}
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
      output: ${{ needs.plan.outputs.output }}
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
      - name: Look for sanmatrix in the checkout
        id: source
        run: |
          path=$SANMATRIX_REQUIREMENT
          [[ $path == *://* || -f $path || -f $path/pyproject.toml ]] || echo absent=true >> "$GITHUB_OUTPUT"
      - name: Check out the submodule that holds it
        if: steps.source.outputs.absent == 'true'
        uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: recursive
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install sanmatrix
        run: python -m pip install "${SANMATRIX_REQUIREMENT:?set it at the top of the workflow}"
      - uses: actions/download-artifact@v8
        with:
          name: plan
          path: ${{ needs.plan.outputs.output }}
      - uses: actions/download-artifact@v8
        with:
          pattern: results-*
          path: ${{ needs.plan.outputs.output }}/artifacts
      - name: Report
        env:
          OUTPUT: ${{ needs.plan.outputs.output }}
        run: |
          mkdir -p "$OUTPUT/artifacts"
          nox -s report -- "$OUTPUT/artifacts" --plan "$OUTPUT/plan.json"
      - name: Upload the report
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: ${{ needs.plan.outputs.output }}/report
          overwrite: true
          retention-days: ${{ needs.plan.outputs.event == 'weekly' && 90 || 30 }}
      - name: Upload the findings
        if: >-
          !cancelled()
          && hashFiles(format('{0}/report/findings.sarif', needs.plan.outputs.output)) != ''
          && !github.event.pull_request.head.repo.fork
        # Code scanning may be switched off, which says nothing about the code.
        continue-on-error: true
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ needs.plan.outputs.output }}/report/findings.sarif
          # Events run different cells, so one must not close the alerts of another. A pull request
          # closes none, and is compared with the base branch's run of the same category.
          category: sanmatrix-${{ github.event_name == 'pull_request' && 'nightly' || needs.plan.outputs.event }}
      # A job that broke on a second attempt may have left the first attempt's record.
      - name: Fail if a job failed
        if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')
        run: |
          echo "::error::A job failed or was cancelled, although the records pass."
          exit 1
