#!/usr/bin/env bash
# Times a rule, a guarded tool call, the hook and the sandbox. Needs bubblewrap.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --quiet --release --workspace --bin sealpack --example guard
target/release/examples/guard target/release/sealpack
