#!/usr/bin/env bash
# Lints every shell script.
set -euo pipefail

git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
