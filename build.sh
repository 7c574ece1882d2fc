#!/usr/bin/env bash
# Usage: ./build.sh [demo | docs [--serve] | test [PYTEST ARGUMENTS] | simulate [OPTIONS] COMMAND...]
#
# Compiles the ops, and then runs the demo, the checks, or a command on the simulated GPU. It works in the
# active Python environment, or in .venv if there is none, and installs there what is missing.
# `docs` compiles nothing: it builds the manual in build/manual, or serves it on localhost.
set -euo pipefail
caller=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")"
export NO_MKDOCS_2_WARNING=1  # The theme's notice about versions that we do not use.

task=${1:-build}
case $task in
  build | demo | simulate) extra=all ;;
  test) extra=dev ;;
  docs) ;;
  *) sed -n '2s/^# //p' build.sh >&2 && exit 2 ;;
esac

if [[ -z ${VIRTUAL_ENV:-}${CONDA_PREFIX:-} ]]; then
  [[ -f .venv/bin/activate ]] || "${PYTHON:-python3}" -m venv .venv
  source .venv/bin/activate
fi

if [[ $task == docs ]]; then
  python -m pip install --quiet $(python -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["docs"])')
  [[ ${2:-} == --serve ]] && exec python -m mkdocs serve "${@:3}"
  exec python -m mkdocs build "${@:2}"
fi

# The stamp records the requirements that were installed, and the TensorFlow that they were installed for.
stamp=$(python -c 'import sys; print(sys.prefix)')/.tf-spline-$extra
tensorflow() { python -m pip list --format=freeze 2>/dev/null | grep -iE '^(tensorflow|tf.nightly)' || true; }
state() { pwd && cksum pyproject.toml setup.py cc/settings.bzl && tensorflow; }
if [[ ! -f $stamp || $(<"$stamp") != "$(state)" ]]; then
  echo "Installing what is needed into ${stamp%/*}"
  # The build's requirements, but any TensorFlow that is already there stays.
  tools=$(python -c 'import runpy, tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"])
native = runpy.run_path("cc/build.py")
if not native["TensorFlow"].find():
    print(*native["FIRST_INSTALL"])')
  python -m pip install --quiet $tools
  python cc/build.py  # here, since pip would hide the progress
  python -m pip install --quiet --no-build-isolation --editable ".[$extra]"
  state >"$stamp"
else
  python cc/build.py
fi

case $task in
  demo) python -m keras_models demo "${@:2}" ;;
  simulate) simulator=$PWD/tests/simulator && cd "$caller" && python "$simulator" "${@:2}" ;;
  test)
    ruff check .
    ruff format --check .
    mypy
    python -m mkdocs build
    find cc tests \( -name '*.h' -o -name '*.cc' -o -name '*.cu' \) -exec clang-format --dry-run --Werror {} +
    python -m pytest -n auto --maxprocesses 4 --dist loadfile "${@:2}"
    ;;
esac
