#!/usr/bin/env bash
# Measures kanbridge beside n8n and a polling script, in a network namespace that has only loopback.
# The first run installs n8n, which takes 2.5 GB and some ten minutes. Needs Linux, root, micromamba and a C++ compiler.
# Usage: benches/compare.sh [PROFILE]
set -euo pipefail
cd "$(dirname "$0")/.."
profile=${1:-release}
dir="${KANBRIDGE_PEERS:-$PWD/.peers}/n8n"
export PATH="$dir/node/bin:$PATH" N8N="$dir/node_modules/.bin/n8n"

if [[ ! -f "$dir/installed" ]]; then
  micromamba create --yes --quiet --prefix "$dir/node" --channel conda-forge 'nodejs>=22.19,<23'
  npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund n8n@2.35.7
  CPATH="$dir/node/include" npm rebuild --prefix "$dir" --build-from-source --nodedir="$dir/node" sqlite3
  touch "$dir/installed"
fi

cargo bench --profile "$profile" --bench speed --no-run
export N8N_{DIAGNOSTICS,VERSION_NOTIFICATIONS,TEMPLATES,LICENSE_AUTO_RENEW}_ENABLED=false
unshare --net sh -c "ip link set lo up && cargo bench --offline --profile '$profile' --bench speed compare"
