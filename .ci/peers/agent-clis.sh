#!/usr/bin/env bash
# Installs Claude Code, Codex and Kimi Code, and a Node that can run them, into $KANBRIDGE_PEERS/agent-clis.
# The programs end up in its bin/. Needs micromamba.
set -euo pipefail

node='nodejs>=22.19,<23'
packages=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @moonshot-ai/kimi-code@2.1.0)
dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/agent-clis"

[[ -f "$dir/installed" && "$(<"$dir/installed")" == "$node ${packages[*]}" ]] && exit 0
rm -rf "$dir"
micromamba create --yes --quiet --prefix "$dir" --channel conda-forge "$node"
PATH="$dir/bin:$PATH" npm install --global --prefix "$dir" --no-audit --no-fund "${packages[@]}"
echo "$node ${packages[*]}" >"$dir/installed"
