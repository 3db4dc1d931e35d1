#!/bin/sh
# Runs in the card's worktree after the Coder. If it fails, the Coder is shown its output and tries again.
# Replace all of this with the command for your tests.
set -eu

if [ -f Cargo.toml ]; then
    exec cargo test
elif [ -f go.mod ]; then
    exec go test ./...
elif [ -f package.json ]; then
    exec npm test
elif [ -f pyproject.toml ]; then
    exec python3 -m pytest
else
    exec make test
fi
