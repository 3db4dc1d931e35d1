#!/usr/bin/env bash
# Installs the aiosmtpd mail server into $KANBRIDGE_PEERS/smtp. Needs Python 3.
set -euo pipefail

package=aiosmtpd==1.4.6
dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/smtp"

[[ -f "$dir/installed" && "$(<"$dir/installed")" == "$package" ]] && exit 0
rm -rf "$dir"
python3 -m venv "$dir"
"$dir/bin/pip" install --quiet --disable-pip-version-check "$package"
echo "$package" >"$dir/installed"
