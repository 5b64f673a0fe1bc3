name: checks

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  ci:
    strategy:
      fail-fast: false
      matrix:
        # The stage `corpus` is missing because the CRDs that it reads are not in this repository.
        stage: [lint, test, dist]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - name: Run the stage
        # As root, since `dist` installs packages and mounts an image.
        run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run "$STAGE"
        env:
          STAGE: ${{ matrix.stage }}

  cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: helm/kind-action@v1
        with:
          cluster_name: smoke
      - run: make test-cluster KIND_CONTEXT=kind-smoke
