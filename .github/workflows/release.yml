# A tag such as v1.2.3 becomes a release with a binary for each system.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # Linux builds in a container, so that the binaries ask for no more than glibc 2.35 on any runner.
          - { runner: ubuntu-24.04, container: "buildpack-deps:jammy", target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, container: "buildpack-deps:jammy", target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: matrix.container
        run: |
          curl --proto '=https' --silent --show-error --fail --output /tmp/rustup.sh https://sh.rustup.rs
          sh /tmp/rustup.sh -y --default-toolchain none
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - run: rustup toolchain install stable --profile minimal --target "$TARGET"
      - run: cargo +stable build --profile dist --locked --bin kanbridge --target "$TARGET"
      - run: deploy/package.sh "target/$TARGET/dist/kanbridge" "$GITHUB_REF_NAME" "$TARGET" dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
