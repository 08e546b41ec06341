#!/usr/bin/env bash
# Other tools' protocols, with 1,000 skills in one namespace and SERVERS (default 99,000) servers in namespaces of 1,000.
# Publishing them takes minutes, so they are kept in the folder given, if any, for the next run.
set -euo pipefail
# shellcheck source=bench/serve-common.sh
source "$(dirname "$0")/serve-common.sh"
data=${1:-$work/data}

publish() {
    sealpack namespace create "$1" --public >/dev/null 2>&1
    sealpack publish units --namespace "$1" >/dev/null
    rm -r units "$SEALPACK_HOME/cache"
}

write_servers() {
    seq -f units/server-%g 1000 | xargs mkdir -p
    for number in $(seq 1000); do
        printf '{"name":"com.%s/server-%s","description":"Answers questions","version":"1.0.0","remotes":[%s]}' \
            "$1" "$number" '{"type":"streamable-http","url":"https://mcp.example.com/mcp"}' >"units/server-$number/server.json"
    done
}

if [[ ! -d $data ]]; then
    start_registry "$data" --writes-per-minute 0
    sealpack keygen bench >/dev/null
    write_skills units 1000 0 1500
    publish skills
    for team in $(seq -f team-%g $((${SERVERS:-99000} / 1000))); do
        write_servers "$team"
        publish "$team"
    done
    stop_registry
fi

echo "path: first answer after a start (ms), then answers a second and their p99 (ms)"
for path in /skills/.well-known/agent-skills/index.json /skills/marketplace.json '/v0.1/servers?limit=50&version=latest' \
    /v0.1/servers/com.team-7%2Fserver-500/versions/latest '/v0.1/servers?search=nothing'; do
    start_registry "$data"
    started=$(milliseconds)
    curl --silent --fail --output /dev/null "$SEALPACK_REGISTRY$path"
    first=$(($(milliseconds) - started))
    echo "$path" >paths
    echo "$path: $first $(load paths "$SEALPACK_REGISTRY" -c 8), in $(memory "$registry" VmHWM) MB"
    stop_registry
done
trap 'rm -rf "$work"' EXIT
