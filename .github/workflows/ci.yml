name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    # The packages need the glibc of the system that builds them, so this is the oldest on offer.
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/

  aarch64:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: sudo apt-get update && sudo apt-get install --yes qemu-user g++-aarch64-linux-gnu
      - run: scripts/test-aarch64

  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - id: cuda-sim
        uses: ./
      - name: Run a CUDA program
        run: |
          source scripts/setup.sh
          use_default_toolkit
          "$CUDA_SIM_TEST_TOOLKIT/bin/nvcc" examples/vector_add.cu -o vector_add
          cuda-sim run --check --require-launch -- ./vector_add
      - name: Find the pytest plugin
        env:
          WHEEL: ${{ steps.cuda-sim.outputs.wheel }}
        run: |
          pip install "$WHEEL" pytest
          pytest --markers | grep real_gpu
