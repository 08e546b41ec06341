#!/usr/bin/env bash
# Has the `skills` CLI install from the registry, and checks what Sealpack writes for other tools against their schemas.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/tools.sh
source .ci/tools.sh

hash ip 2>/dev/null || need_debian iproute2
need_npm skills skills@1.7.4
need_pip schemas 'cyclonedx-python-lib[json-validation]==11.14.0' skillsaw==0.22.0

cargo test --workspace --locked --no-run
unshare --map-root-user --net sh -ec 'ip link set lo up; cargo test --workspace --frozen other_tools:: -- --ignored'
