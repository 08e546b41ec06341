#!/usr/bin/env bash
# The main job with the real binaries, in a scratch folder: serve, publish, install, then alter a byte and be refused.
set -euo pipefail
cd "$(dirname "$0")"

if [ -z "${SEALPACK_BIN_DIR:-}" ]; then
    cargo build --workspace --bins --locked
    SEALPACK_BIN_DIR=$(cd "${CARGO_TARGET_DIR:-target}/debug" && pwd)
fi
PATH=$SEALPACK_BIN_DIR:$PATH
unset "${!SEALPACK_@}"

scratch=$(mktemp -d)
cd "$scratch"
export HOME=$scratch

say() { printf '\n# %s\n' "$*"; }
show() { echo "\$ $*" && "$@"; }
refused() { if show "$@"; then echo "error: that should have been refused" >&2 && exit 1; fi; }
as() { export SEALPACK_HOME=$scratch/homes/$1 && mkdir -p "$scratch/$1" && cd "$scratch/$1"; }

# Starts the registry on the given address, and sets $url.
serve() {
    : >"$scratch/serving"
    sealpack-registry serve --data "$scratch/registry" --listen "$1" >"$scratch/serving" 2>"$scratch/registry.log" &
    registry=$!
    until url=$(grep -o 'http://.*' "$scratch/serving"); do
        kill -0 "$registry" 2>/dev/null || { cat "$scratch/registry.log" && exit 1; }
        sleep 0.05
    done
}
trap 'kill "${registry:-}" 2>/dev/null; wait; rm -rf "$scratch"' EXIT

say "An operator starts a registry."
serve 127.0.0.1:0
echo "listening on $url"

say "A publisher signs and publishes a skill."
as publisher
mkdir changelog
cat >changelog/SKILL.md <<'SKILL'
---
name: changelog
description: Write a changelog entry for the staged changes.
---
Say what changed for users, in one line for each change.
SKILL
show sealpack login "$url" --token-stdin <"$scratch/registry/admin.token"
show sealpack keygen acme-2027-A
show sealpack namespace create acme --public </dev/null
show sealpack publish changelog --namespace acme --version 1.0.0
anchor=$(sealpack namespace show acme | grep -o 'http://.*#.*')

say "A user trusts the namespace, and installs the skill: verified, scanned and pinned."
as user
show sealpack init --agent claude --agent codex
show sealpack trust add "$anchor"
show sealpack install acme/changelog --yes
show ls .claude/skills/changelog .agents/skills/changelog

say "One byte of the installed skill is altered. The check finds it, and sync puts it right."
printf X | dd of=.claude/skills/changelog/SKILL.md bs=1 seek=90 conv=notrunc 2>/dev/null
refused sealpack doctor
show sealpack sync

say "One byte of the archive is altered on the registry's disk. The next user is refused."
kill "$registry" && wait "$registry"
archive=$(find "$scratch/registry" -type f -path '*archives*')
printf X | dd of="$archive" bs=1 seek=60 conv=notrunc 2>/dev/null
serve "${url#http://}"
as newcomer
show sealpack trust add "$anchor"
refused sealpack install acme/changelog --yes
[ ! -e .claude ]
say "Nothing was installed."
