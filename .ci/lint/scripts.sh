#!/usr/bin/env bash
# Lints the TypeScript. The tests that run it check its types, against the vendors' libraries.
set -euo pipefail
tools="${KANBRIDGE_PEERS:-$PWD/.peers}/eslint"

# Beside the packages that it imports.
cp .ci/lint/eslint.config.mjs "$tools"
git ls-files -z '*.mts' '*.mjs' | xargs -0 "$tools/node_modules/.bin/eslint" --config "$tools/eslint.config.mjs" --max-warnings 0
