#!/usr/bin/env bash
# The registry against real services: PostgreSQL, S3, an OpenID provider, schemathesis and Docker Compose's parser.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/tools.sh
source .ci/tools.sh

need_debian jq openssl
need_npm openid oidc-provider@9.16.1
need_conda compose docker-compose
if [[ ! -x $tools/schemathesis/bin/schemathesis ]]; then
    python3 -m venv "$tools/schemathesis"
    "$tools/schemathesis/bin/pip" install --quiet schemathesis==4.32.5
fi

POSTGRES_PASSWORD=example docker-compose config --quiet
if POSTGRES_PASSWORD='' docker-compose config --quiet 2>/dev/null; then
    echo "docker-compose.yml accepts an empty password" >&2
    exit 1
fi

# Built as the workspace builds them, so that nothing is compiled twice.
suites=$(cargo test --workspace --locked --no-run --message-format json)
suite() { jq -r --arg tail "$1" 'select(.executable and (.target.src_path | endswith($tail))) | .executable' <<<"$suites"; }
REGISTRY_SUITE=$(suite /registry/tests/it/main.rs)
END_TO_END=$(suite "$PWD/tests/it/main.rs")
SEALPACK_BIN_DIR=$(dirname "$(suite /registry/src/main.rs | grep -v /deps/)")
export REGISTRY_SUITE END_TO_END SEALPACK_BIN_DIR NODE_PATH=$tools/openid/node_modules PATH=$PATH:$tools/schemathesis/bin

.ci/services.sh bash -euo pipefail <<'SUITES'
cd registry
"$REGISTRY_SUITE" </dev/null
"$REGISTRY_SUITE" --ignored --test-threads 1 </dev/null
"$END_TO_END" --ignored openid:: organisation:: </dev/null
SUITES
