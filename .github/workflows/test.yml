# The tests that need no peer or vendor spec. .ci/run has the rest.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
      - run: cargo +1.95 fmt --all --check
      - run: cargo +1.95 clippy --workspace --all-targets --locked -- -D warnings
      - run: cargo +1.95 test --workspace --locked
