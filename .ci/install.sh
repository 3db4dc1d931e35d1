#!/usr/bin/env bash
# `cargo install` from the path and from a git URL gives a binary that runs the demo outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

install_and_run() {
  # A debug build, so that the dependencies which the tests compiled serve again.
  cargo install --quiet --debug --locked --force --target-dir "$checkout/target" --root "$scratch/root" "$@"
  rm -rf "$scratch/demo"
  (cd "$scratch" && root/bin/kanbridge demo demo &>demo.log) || { cat "$scratch/demo.log"; return 1; }
  [[ $(grep -c '\[output\]' "$scratch/demo/kanban.md") -ge 3 ]]
}

install_and_run --path "$checkout"
install_and_run --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)" kanbridge
