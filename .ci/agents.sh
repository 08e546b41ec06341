#!/usr/bin/env bash
# Has the real Codex, Gemini CLI, OpenCode and Copilot CLI load what Sealpack renders.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/tools.sh
source .ci/tools.sh

hash bwrap git ip openssl 2>/dev/null || need_debian bubblewrap git iproute2 openssl
need_npm agents @openai/codex@0.177.4 @google/gemini-cli@0.72.0 opencode-ai@1.19.5 @github/copilot@1.0.102
need_npm filesystem-server @modelcontextprotocol/server-filesystem@2026.8.31
export FILESYSTEM_SERVER_MODULES=$tools/filesystem-server/node_modules
cargo test --workspace --locked real_agents:: -- --ignored
