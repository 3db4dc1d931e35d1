#!/usr/bin/env bash
# Installs jira.js, and TypeScript to check its use, into $KANBRIDGE_PEERS/jira-js. It asks for Node 22, and what we use of it runs on 20.
set -euo pipefail

packages=(jira.js@6.2.0 typescript@5.9.3 @types/node@20.19.0)
dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/jira-js"

[[ -f "$dir/installed" && "$(<"$dir/installed")" == "${packages[*]}" ]] && exit 0
rm -rf "$dir"
mkdir -p "$dir"
npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund "${packages[@]}"
echo "${packages[*]}" >"$dir/installed"
