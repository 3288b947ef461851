#!/usr/bin/env bash
# Follows every tutorial in a new environment outside the checkout: once with the last commit
# installed from a wheel, and once from its git URL. It downloads DINOv2.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$checkout" source
"${1:-python3}" -m venv venv
follow() { venv/bin/python source/tests/manual/follow.py source/docs/tutorials/*.md; }

venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./source
venv/bin/pip install --quiet "$(echo wheels/*.whl)[paint]"
follow

venv/bin/pip uninstall --quiet --yes segacil_ext
venv/bin/pip install --quiet "segacil_ext[paint] @ git+file://$work/source"
follow
echo "The tutorials work from a wheel and from a git URL"
