#!/usr/bin/env bash
# Installs GitHub's GraphQL schema, Octokit, and TypeScript to check its use, into $KANBRIDGE_PEERS/github.
# Needs Node 20 or later.
set -euo pipefail

packages=(@octokit/graphql-schema@16.0.0 octokit@5.0.5 typescript@5.9.3 @types/node@20.19.0)
dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/github"

[[ -f "$dir/installed" && "$(<"$dir/installed")" == "${packages[*]}" ]] && exit 0
rm -rf "$dir"
mkdir -p "$dir"
npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund "${packages[@]}"
echo "${packages[*]}" >"$dir/installed"
