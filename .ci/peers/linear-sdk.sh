#!/usr/bin/env bash
# Installs Linear's SDK, and TypeScript to check its use, into $KANBRIDGE_PEERS/linear-sdk. Needs Node 18 or later.
set -euo pipefail

# The release that goes with linear.graphql, against which its queries are validated too.
packages=(@linear/sdk@91.0.0 typescript@5.9.3 @types/node@20.19.0)
dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/linear-sdk"

[[ -f "$dir/installed" && "$(<"$dir/installed")" == "${packages[*]}" ]] && exit 0
rm -rf "$dir"
mkdir -p "$dir"
npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund "${packages[@]}"
echo "${packages[*]}" >"$dir/installed"
