#!/usr/bin/env bash
# Signs every unit in the catalog, and puts the key's public half in keys/.
#
#   catalog/sign.sh                 with a new key, which is destroyed afterwards
#   catalog/sign.sh DIR/ID.key      with your own key, whose public half is DIR/ID.pem
#
# Earlier public keys stay, because projects have pinned units that they signed.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

sealpack() { SEALPACK_HOME=$scratch cargo run --quiet --manifest-path "$root/Cargo.toml" --bin sealpack -- "$@"; }

key=${1:-$scratch/sealpack-$(date -u +%Y-%m-%d-%H%M%S).key}
[ $# -gt 0 ] || sealpack keygen "$(basename "$key" .key)" --out "$scratch" >/dev/null
public=${key%.key}.pem
kept=$root/keys/$(basename "$public")
if [ -e "$kept" ] && ! cmp -s "$public" "$kept"; then
    echo "error: $kept is another key; give yours a new id" >&2
    exit 1
fi

for unit in "$root"/catalog/units/*/; do
    sealpack sign "$unit" --namespace builtin --key "$key"
done
[ -e "$kept" ] || cp "$public" "$kept"
