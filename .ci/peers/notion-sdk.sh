#!/usr/bin/env bash
# Installs Notion's SDK, and TypeScript to check its use, into $KANBRIDGE_PEERS/notion-sdk. Needs Node 18 or later.
set -euo pipefail

packages=(@notionhq/client@5.26.0 typescript@5.9.3 @types/node@20.19.0)
dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/notion-sdk"

[[ -f "$dir/installed" && "$(<"$dir/installed")" == "${packages[*]}" ]] && exit 0
rm -rf "$dir"
mkdir -p "$dir"
npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund "${packages[@]}"
echo "${packages[*]}" >"$dir/installed"
