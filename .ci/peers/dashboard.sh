#!/usr/bin/env bash
# Installs Chromium from Debian, and into $KANBRIDGE_PEERS/dashboard what drives it, an accessibility checker and the
# official MCP client. Needs root and Node 20 or later.
set -euo pipefail

packages=(playwright-core@1.66.1 axe-core@4.14.1 @modelcontextprotocol/client@2.6.0)
dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/dashboard"

if ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi

[[ -f "$dir/installed" && "$(<"$dir/installed")" == "${packages[*]}" ]] && exit 0
rm -rf "$dir"
mkdir -p "$dir"
npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund "${packages[@]}"
echo "${packages[*]}" >"$dir/installed"
