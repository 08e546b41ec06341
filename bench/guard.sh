#!/usr/bin/env bash
# Times a rule, a guarded tool call, the hook and the sandbox. Needs bubblewrap.
# SEALPACK_BIN_DIR names a release build that is already made, with `--example guard`.
set -euo pipefail
if [[ -z ${SEALPACK_BIN_DIR:-} ]]; then
    cd "$(dirname "$0")/.."
    cargo build --quiet --release --workspace --bin sealpack --example guard
fi
built=${SEALPACK_BIN_DIR:-${CARGO_TARGET_DIR:-target}/release}
"$built/examples/guard" "$built/sealpack"
