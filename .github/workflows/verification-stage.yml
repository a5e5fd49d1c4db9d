# Written by `python -m sanmatrix init --workflow`. verification.yml calls it for each stage.
name: Verification stage

on:
  workflow_call:
    inputs:
      stage:
        type: number
        required: true
      requirement:
        type: string
        required: true
      output:
        description: The folder of the plan and the results
        type: string
        required: true
      days:
        description: How long the results are kept
        type: number
        required: true

permissions: {}

env:
  SANMATRIX_REQUIREMENT: ${{ inputs.requirement }}
  # An installed tool holds its own path, so a cache must come back to the same folder.
  SANMATRIX_CACHE: ~/.sanmatrix

defaults:
  run:
    shell: bash

jobs:
  ready:
    name: ready
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      jobs: ${{ steps.ready.outputs.jobs }}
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
          path: ${{ inputs.output }}
      - uses: actions/download-artifact@v8
        with:
          pattern: results-*
          path: ${{ inputs.output }}/artifacts
      - name: Leave out the jobs that need a task which did not pass
        id: ready
        env:
          STAGE: ${{ inputs.stage }}
          OUTPUT: ${{ inputs.output }}
        run: |
          mkdir -p "$OUTPUT/artifacts"
          nox -s plan -- --stage "$STAGE" --after "$OUTPUT/artifacts"

  cell:
    name: ${{ matrix.session }} ${{ matrix.args }}
    needs: [ready]
    # An empty matrix is an error.
    if: needs.ready.outputs.jobs != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.ready.outputs.jobs) }}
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
      - name: Set up the runner
        if: matrix.setup != ''
        env:
          SETUP: ${{ matrix.setup }}
        run: bash -ex -c "$SETUP"
      # GITHUB_PATH would put Homebrew's compilers and Python ahead of the job's own.
      - name: Put Homebrew last on PATH
        if: matrix.kind == 'alive2' && runner.os == 'Linux'
        run: echo "PATH=$PATH:/home/linuxbrew/.linuxbrew/bin" >> "$GITHUB_ENV"
      # Each large tool has an entry of its own. A release trusts nothing that another run has left.
      - name: Restore cache 1
        id: cache0
        if: matrix.caches[0]
        uses: actions/cache/restore@v6
        with:
          path: ${{ matrix.caches[0].path }}
          key: ${{ matrix.caches[0].key }}
          lookup-only: ${{ github.event_name == 'release' }}
      - name: Restore cache 2
        id: cache1
        if: matrix.caches[1]
        uses: actions/cache/restore@v6
        with:
          path: ${{ matrix.caches[1].path }}
          key: ${{ matrix.caches[1].key }}
          lookup-only: ${{ github.event_name == 'release' }}
      - name: Restore cache 3
        id: cache2
        if: matrix.caches[2]
        uses: actions/cache/restore@v6
        with:
          path: ${{ matrix.caches[2].path }}
          key: ${{ matrix.caches[2].key }}
          lookup-only: ${{ github.event_name == 'release' }}
      - name: Restore cache 4
        id: cache3
        if: matrix.caches[3]
        uses: actions/cache/restore@v6
        with:
          path: ${{ matrix.caches[3].path }}
          key: ${{ matrix.caches[3].key }}
          lookup-only: ${{ github.event_name == 'release' }}
      - name: Restore cache 5
        id: cache4
        if: matrix.caches[4]
        uses: actions/cache/restore@v6
        with:
          path: ${{ matrix.caches[4].path }}
          key: ${{ matrix.caches[4].key }}
          lookup-only: ${{ github.event_name == 'release' }}
      - name: Provision
        id: provision
        # The cell meets the same error, and puts it into its record.
        continue-on-error: true
        run: nox -s provision -- "$SESSION"
      # Before the cell, which may fail; and only when whole, because an entry never changes.
      - name: Save cache 1
        if: >-
          matrix.caches[0] && steps.provision.outcome == 'success'
          && steps.cache0.outputs.cache-hit != 'true' && github.event_name != 'release'
        uses: actions/cache/save@v6
        with:
          path: ${{ matrix.caches[0].path }}
          key: ${{ matrix.caches[0].key }}
      - name: Save cache 2
        if: >-
          matrix.caches[1] && steps.provision.outcome == 'success'
          && steps.cache1.outputs.cache-hit != 'true' && github.event_name != 'release'
        uses: actions/cache/save@v6
        with:
          path: ${{ matrix.caches[1].path }}
          key: ${{ matrix.caches[1].key }}
      - name: Save cache 3
        if: >-
          matrix.caches[2] && steps.provision.outcome == 'success'
          && steps.cache2.outputs.cache-hit != 'true' && github.event_name != 'release'
        uses: actions/cache/save@v6
        with:
          path: ${{ matrix.caches[2].path }}
          key: ${{ matrix.caches[2].key }}
      - name: Save cache 4
        if: >-
          matrix.caches[3] && steps.provision.outcome == 'success'
          && steps.cache3.outputs.cache-hit != 'true' && github.event_name != 'release'
        uses: actions/cache/save@v6
        with:
          path: ${{ matrix.caches[3].path }}
          key: ${{ matrix.caches[3].key }}
      - name: Save cache 5
        if: >-
          matrix.caches[4] && steps.provision.outcome == 'success'
          && steps.cache4.outputs.cache-hit != 'true' && github.event_name != 'release'
        uses: actions/cache/save@v6
        with:
          path: ${{ matrix.caches[4].path }}
          key: ${{ matrix.caches[4].key }}
      - name: Run the cell
        run: |
          read -ra words <<< "$ARGS"
          nox -s "$SESSION" -- "${words[@]}"
      - name: Upload the results
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.artifact }}
          path: ${{ inputs.output }}/results
          overwrite: true
          retention-days: ${{ inputs.days }}
