#!/usr/bin/env bash
# Installs both binaries outside the checkout, from a git URL and from their packages, and runs the main job with each.
# The builds are debug ones in the checkout's target folder, so that they share its dependencies.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
scratch=$(mktemp -d)
repository=$CARGO_TARGET_DIR/install-repository
trap 'rm -rf "$scratch" "$repository"' EXIT

# A repository of the tracked files as they are now, committed or not.
# Cargo keeps a checkout for each URL and commit, so the path and the dates are fixed.
rm -rf "$repository"
mkdir -p "$repository" "$scratch/packages"
git ls-files -z | xargs -0 cp --parents --no-dereference --target-directory "$repository"
cd "$repository"
git init --quiet && git add --all --force
GIT_AUTHOR_DATE=2000-01-01T00:00:00Z GIT_COMMITTER_DATE=2000-01-01T00:00:00Z \
    git -c user.name=CI -c user.email=ci@example.com commit --quiet --no-gpg-sign --message Snapshot

cargo package --quiet --workspace --locked --no-verify
cargo install --quiet --debug --root "$scratch/from-git" --locked --git "file://$PWD" sealpack sealpack-registry

# The packages that may be published stand in for crates.io, with the checkout's profiles and locked versions.
published=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.publish != []) | "\(.name) \(.version)"')
cd "$scratch/packages"
cp "$repository/Cargo.lock" .
{
    printf '[workspace]\nresolver = "3"\nmembers = ["sealpack*"]\n'
    sed -n '/^\[profile/,$p' "$repository/Cargo.toml"
    echo '[patch.crates-io]'
} >Cargo.toml
rm -rf "$repository"
while read -r name version; do
    mkdir "$name"
    tar --extract --touch --strip-components 1 --directory "$name" --file "$CARGO_TARGET_DIR/package/$name-$version.crate"
    grep --quiet 'Apache License' "$name/LICENSE-APACHE"
    grep --quiet 'Permission is hereby granted' "$name/LICENSE-MIT"
    test -s "$name/README.md"
    echo "$name.path = '$name'" >>Cargo.toml
done <<<"$published"
cargo update --quiet --workspace
for name in sealpack sealpack-registry; do
    cargo install --quiet --debug --root "$scratch/from-packages" --locked --path "$name"
done
cd "$scratch"
rm -rf packages

for root in "$scratch"/from-{git,packages}; do
    SEALPACK_BIN_DIR=$root/bin "$checkout/demo.sh" >demo.log 2>&1 || { cat demo.log && exit 1; }
    # The demo needs the schema, the rules and the agents. This needs the catalog and its keys.
    mkdir "$root/project"
    export SEALPACK_HOME=$root/home
    "$root/bin/sealpack" -C "$root/project" init --agent claude
    "$root/bin/sealpack" -C "$root/project" install review-skill
    test -s "$root/project/.claude/skills/review-skill/SKILL.md"
    echo "installed and ran: ${root##*/}"
done
