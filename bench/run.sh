#!/usr/bin/env bash
# Runs Sealpack beside its peers and floors, prints each target with its measured ratio, and draws docs/performance.svg.
#   bench/run.sh SKILLS [CORPUS]    the `skills` folder of anthropics/skills; a folder of ordinary skills, for the scanner
# CHART names another file for the chart, and SEALPACK_BIN_DIR a release build that is already made. Needs root.
set -euo pipefail
if (($# < 1 || $# > 2)); then echo "usage: bench/run.sh SKILLS [CORPUS]" >&2 && exit 2; fi
root=$(realpath "$(dirname "$0")/..")
if [[ -z ${SEALPACK_BIN_DIR:-} ]]; then
    (cd "$root" && cargo build --quiet --release --locked --workspace --bins --example guard)
    SEALPACK_BIN_DIR=$(cd "$root" && realpath "${CARGO_TARGET_DIR:-target}/release")
fi
SEALPACK_BIN_DIR=$(realpath "$SEALPACK_BIN_DIR")
FIGURES=$(mktemp)
trap 'rm "$FIGURES"' EXIT
export SEALPACK_BIN_DIR FIGURES SECONDS_EACH=${SECONDS_EACH:-3}

# The details go to stderr, and only the table to stdout.
{
    "$root/bench/guard.sh" | tee -a "$FIGURES"
    "$root/bench/install.sh" "$1"
    "$root/bench/serve.sh"
    if (($# == 2)); then "$root/bench/scan.py" "$2" --sealpack "$SEALPACK_BIN_DIR/sealpack" | tee -a "$FIGURES"; fi
} >&2
"$root/bench/report.py" "$FIGURES" "${CHART:-$root/docs/performance.svg}"
