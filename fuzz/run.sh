#!/usr/bin/env bash
# Fuzzes each parser at once, on stable Rust: fuzz/run.sh [SECONDS [PARSER...]]. Findings and logs go to target/fuzz/.
set -euo pipefail

# Cargo calls this script back as a wrapper, so that only the workspace's own crates are instrumented.
if [[ ${1:-} == *rustc ]]; then
    [[ $* != *build_script* ]] || exec "$@"
    exec "$@" -C opt-level=1 -C debug-assertions -C passes=sancov-module -C llvm-args=-sanitizer-coverage-level=4 \
        -Cllvm-args=-sanitizer-coverage-{inline-8bit-counters,pc-table,trace-compares}
fi

cd "$(dirname "$0")/.."
[[ -n ${FUZZ_BUILT:-} ]] ||
    RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/run.sh cargo build --release --workspace --bin fuzz --features libfuzzer-sys
samples=tests/data/format-1
parsers=("${@:2}")
[[ $# -gt 1 ]] || parsers=(archive signature note entries frontmatter anchor)
for parser in "${parsers[@]}"; do
    corpus=target/fuzz/$parser
    mkdir -p "$corpus"
    case $parser in
    archive) cp core/tests/data/*.adosplug "$samples"/*.zip "$corpus" ;;
    signature) cp catalog/units/review-skill/SIGNATURE "$corpus" ;;
    note) cp "$samples/log/checkpoint" "$corpus" ;;
    entries) cp "$samples/log/entries" "$corpus" ;;
    frontmatter) printf -- '---\nname: pdf\ndescription: >-\n  Use when: x\nmetadata:\n  version: 1.10\ntags: [a] [b]\n---\n' >"$corpus/seed" ;;
    anchor) printf 'https://example.com:8443/path/acme#%064d' 0 >"$corpus/seed" ;;
    esac
    PARSER=$parser target/release/fuzz "$corpus" -max_total_time="${1:-600}" -timeout=20 -artifact_prefix="$corpus-" 2>"$corpus.log" &
done
wait
for parser in "${parsers[@]}"; do
    echo "$parser: $(tail -n 1 "target/fuzz/$parser.log")"
done
! compgen -G 'target/fuzz/*-*'
