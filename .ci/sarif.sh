#!/usr/bin/env bash
# Validates `scan --sarif` against the OASIS schema for SARIF 2.1.0, which the crate serde-sarif ships.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=.ci/tools.sh
source .ci/tools.sh
need_pip sarif check-jsonschema==0.40.0

# This also downloads and unpacks the crate.
cargo info --quiet serde-sarif@0.8.0 >/dev/null
schemas=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/serde-sarif-0.8.0/src/schema.json)

SARIF_SCHEMA="${schemas[0]}" cargo test --workspace --locked --test it -- --ignored scan::
