#!/usr/bin/env bash
# Lints the pages' script, then walks the Hub and the site in headless Chromium, in a network that has only loopback.
# It uses the binaries in $SEALPACK_BIN_DIR, or else builds them.
set -euo pipefail
cd "$(dirname "$0")/../.."

# shellcheck source=.ci/tools.sh
source .ci/tools.sh
need_debian chromium iproute2
need_npm browser playwright-core@1.66.1 axe-core@4.14.1 typescript@7.1.2 eslint@10.17.0 @eslint/js@10.0.1 globals@17.15.1
ln -sfn "$tools/browser/node_modules" tests/browser/node_modules

eslint --config tests/browser/eslint.config.mjs ui/assets tests/browser
tsc --noEmit --allowJs --checkJs --strict --target es2022 --moduleDetection force ui/assets/script.js

if [[ -z ${SEALPACK_BIN_DIR:-} ]]; then
    cargo build --workspace --locked
    export SEALPACK_BIN_DIR=$PWD/target/debug
fi
unshare --map-root-user --net sh -c 'ip link set lo up && exec node --test --test-concurrency 1 tests/browser/*.test.mjs'
