name: suite

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  estimated:
    name: Port without a GPU (${{ matrix.shard }}/4)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
      - run: pip install ".[cpu]"
      - run: xeforge port kernels_in/ --device arc-b70 --shard ${{ matrix.shard }}/4
      - run: cat xeforge_out/summary.md >> "$GITHUB_STEP_SUMMARY"
        if: always()
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: estimated-${{ matrix.shard }}
          path: |
            xeforge_out/speedups.csv
            xeforge_out/report.html

  measured:
    name: Port on an Arc card
    # Set the repository variable ARC_RUNNER to "true" once a runner with the label `arc` exists.
    # Pull requests never reach it, since they would run a stranger's code on that machine.
    if: vars.ARC_RUNNER == 'true' && github.event_name == 'push'
    runs-on: [self-hosted, arc]
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - run: python3 -m venv .venv
      - run: .venv/bin/pip install torch --index-url https://download.pytorch.org/whl/xpu
      - run: .venv/bin/pip install .
      - run: .venv/bin/xeforge doctor
      - run: .venv/bin/xeforge port kernels_in/ --device auto --fail-under 1.2
      - run: cat xeforge_out/summary.md >> "$GITHUB_STEP_SUMMARY"
        if: always()
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: measured
          path: |
            xeforge_out/speedups.csv
            xeforge_out/report.html
