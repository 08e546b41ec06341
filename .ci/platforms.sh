#!/usr/bin/env bash
# Type-checks and lints both binaries for Windows and macOS, from Linux. Nothing is linked or run, and the dependencies' C
# is not compiled. It is not part of .ci/run, because it checks every dependency twice more.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/tools.sh
source .ci/tools.sh

targets=(x86_64-pc-windows-msvc aarch64-apple-darwin)
need_debian jq
need_conda platforms rust=1.96 "${targets[@]/#/rust-std-}"
build=$tools/platforms-build
export CARGO_TARGET_DIR=$build CARGO_BUILD_BUILD_DIR=$build

# package NAME FIELD
package() { cargo metadata --locked --format-version 1 | jq -r ".packages[] | select(.name == \"$1\") | .$2"; }

mkdir -p "$build"
cp -u "$(dirname "$(package libsqlite3-sys manifest_path)")/sqlite3/bindgen_bundled_version.rs" "$build/bindgen.rs"

for target in "${targets[@]}"; do
    # A table under a library's `links` name stands in for its build script, which would need that platform's SDK.
    cat >"$build/config.toml" <<TOML
[target.$target]
mimalloc = {}
sqlite3.rustc-env.OUT_DIR = "$build"
$(package aws-lc-sys links) = { rustc-cfg = ["universal", "aws_lc_has_native_private_seed"], include = "$build" }
TOML
    cargo clippy --config "$build/config.toml" --locked --keep-going -p sealpack -p sealpack-registry --target "$target" -- -D warnings
done
