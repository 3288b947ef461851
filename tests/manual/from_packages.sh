#!/usr/bin/env bash
# Follows every tutorial in a new environment outside the checkout, with the last commit installed
# from a wheel or from its git URL: from_packages.sh wheel|git [PYTHON]. It downloads DINOv2.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$checkout" source
"${2:-python3}" -m venv venv
if [ "$1" = wheel ]; then
  venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./source
  venv/bin/pip install --quiet "$(echo wheels/*.whl)[paint]"
else
  venv/bin/pip install --quiet "segacil_ext[paint] @ git+file://localhost$work/source"
fi
venv/bin/python source/tests/manual/follow.py source/docs/tutorials/*.md
echo "The tutorials work from $1"
