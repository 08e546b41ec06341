#!/usr/bin/env bash
# Times a first install from each source, and an import, beside `skills add` on the same input.
# Usage: bench/sources.sh FOLDER... where each folder holds skills. SEALPACK_BIN_DIR names the release build.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
if [[ -z ${work:-} ]]; then
    # shellcheck source=.ci/tools.sh
    source "$root/.ci/tools.sh"
    need_debian git hyperfine iproute2 jq nginx-light zip
    need_npm skills skills@1.7.4
    work=$(mktemp -d) exec unshare --net "$0" "$@"
fi
ip link set lo up
PATH="${SEALPACK_BIN_DIR:-$root/target/release}:$PATH"
export HOME=$work/run/home DO_NOT_TRACK=1
site=http://127.0.0.1:8080
accept="--yes --allow-unsigned --allow-code"

mkdir "$work/site"
chmod 755 "$work"
echo "pid $work/nginx.pid; events {} http { access_log off; server { listen 127.0.0.1:8080; root $work/site; } }" >"$work/nginx.conf"
nginx -e /dev/null -c "$work/nginx.conf" -g 'daemon off;' &
trap 'kill %1; wait; rm -rf "$work"' EXIT

# measure LABEL COMMAND [PREPARATION]: the median in milliseconds, in an empty project with an empty home and cache.
measure() {
    local prepare="rm -rf $work/run && mkdir -p $HOME $work/run/project/.claude && cd $work/run/project && ${3:-true}"
    hyperfine --style none --runs "${RUNS:-5}" --export-json "$work/times.json" --prepare "$prepare" \
        "cd $work/run/project && $2" 2>/dev/null
    printf '  %-32s %6.0f ms\n' "$1" "$(jq '.results[0].median * 1000' "$work/times.json")"
}

# Makes a repository, two archives and a well-known index of the skills in a folder.
serve() {
    rm -rf "$work/repository"
    mkdir -p "$work/repository"
    cp -r "$1" "$work/repository/skills"
    cd "$work/repository"
    git init --quiet && git add --all --force
    git -c user.name=Bench -c user.email=bench@example.com commit --quiet --message Skills && git gc --quiet
    git archive --output ../site/set.zip HEAD && git archive --output ../site/set.tar.gz HEAD
    "$root/bench/well-known.sh" skills ../site
    echo "$1: $(git ls-files '*/SKILL.md' | wc -l) skills, $(git ls-files | wc -l) files, $(du -sb skills | cut -f1) bytes"
    cd - >/dev/null
}

for folder in "$@"; do
    serve "$folder"
    measure "git" "sealpack install file://$work/repository $accept"
    measure "git, skills add" "skills add file://$work/repository -s '*' -a claude-code -y"
    measure "index" "sealpack install site:$site $accept"
    measure "index, skills add" "skills add $site -s '*' -a claude-code -y"
    measure "zip" "sealpack install $site/set.zip $accept"
    measure "tar.gz" "sealpack install $site/set.tar.gz $accept"
    measure "import" "sealpack import $accept" "cp -r $work/repository/skills .claude/skills"
done

for variables in 1 1000; do
    mkdir -p "$work/site/v0.1/servers/com.acme/db/versions"
    jq -n --argjson count "$variables" '{server: {name: "com.acme/db", description: "Queries", version: "1.0.0", packages: [{
        registryType: "npm", identifier: "db", version: "1.0.0", transport: {type: "stdio"},
        environmentVariables: [range($count) | {name: "DB_\(.)", description: "A setting"}]}]}}' \
        >"$work/site/v0.1/servers/com.acme/db/versions/latest"
    measure "MCP entry, $variables variables" "sealpack install $site/v0.1/servers/com.acme/db $accept"
done
