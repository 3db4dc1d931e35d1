#!/usr/bin/env bash
# Installs Ruff and mypy into $KANBRIDGE_PEERS/python-lint. Needs Python 3.
set -euo pipefail

dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/python-lint"
[[ -x "$dir/bin/mypy" ]] && exit 0
python3 -m venv "$dir"
"$dir/bin/pip" install --quiet --disable-pip-version-check ruff==0.14.0 mypy==1.18.2
