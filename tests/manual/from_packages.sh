#!/usr/bin/env bash
# Follows every tutorial in a new environment outside the checkout. It downloads DINOv2.
#   from_packages.sh git|FILE.whl [MORE REQUIREMENTS, such as torch==2.11.0]
# "git" installs the last commit from its URL. With a wheel, nothing may be compiled.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"${PYTHON:-python3}" -m venv "$work/venv"
if [ "$1" = git ]; then
  "$work/venv/bin/pip" install --quiet "segacil_ext[onnx,paint] @ git+file://localhost$checkout" "${@:2}"
else
  export CC=false CXX=false
  "$work/venv/bin/pip" install --quiet --only-binary :all: "$1[onnx,paint]" "${@:2}"
fi
cd "$work"
venv/bin/python "$checkout/tests/manual/follow.py" "$checkout"/docs/tutorials/*.md
echo "The tutorials work from $1"
