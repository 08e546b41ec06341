#!/usr/bin/env bash
# Tests the guard against remote servers, and the sandbox as a user other than root.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/tools.sh
source .ci/tools.sh

hash bwrap curl jq openssl python3 2>/dev/null || need_debian bubblewrap curl jq openssl python3
need_node
cargo test --workspace --locked guard::remote:: -- --ignored

if [[ $EUID != 0 ]]; then
    exec cargo test --workspace --locked guard::sandbox:: -- --ignored
fi
# That user may not be able to enter the checkout, so it gets copies.
copies=$(mktemp -d)
trap 'rm -rf "$copies"' EXIT
cargo test --workspace --locked --no-run --message-format json |
    jq -r 'select(.executable) | select((.target.name == "sealpack" and (.profile.test | not))
        or (.manifest_path | endswith("/tests/Cargo.toml")) and .target.name == "it") | .executable' |
    xargs -d '\n' cp -t "$copies"
chmod -R a+rX "$copies"
cd "$copies"
PATH=/usr/bin:/bin SEALPACK_BIN_DIR=$copies setpriv --reuid nobody --regid nogroup --clear-groups \
    "$copies"/it-* guard::sandbox:: --ignored
