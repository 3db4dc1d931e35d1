#!/usr/bin/env bash
# Lints the benchmark's Python, and checks its types.
set -euo pipefail
tools="${KANBRIDGE_PEERS:-$PWD/.peers}/python-lint/bin"

"$tools/ruff" check --no-cache benches
"$tools/mypy" --strict --cache-dir /dev/null benches
