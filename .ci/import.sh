#!/usr/bin/env bash
# Imports projects that the real `skills` and `apm` have made, in a network namespace with only loopback.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/tools.sh
source .ci/tools.sh

hash git ip 2>/dev/null || need_debian git iproute2
need_npm skills skills@1.7.4
need_pip apm apm-cli==0.35.0
cargo test --workspace --locked --no-run
unshare --map-root-user --net sh -c 'ip link set lo up && cargo test --workspace --offline import:: -- --ignored'
