#!/usr/bin/env bash
# 100,000 releases, each a unit of its own, in 1,000 namespaces; and a first install from one of 10,000 releases.
# Publishing them takes minutes, so they are kept in the folder given, if any, for the next run.
set -euo pipefail
# shellcheck source=bench/serve-common.sh
source "$(dirname "$0")/serve-common.sh"
data=${1:-$work/data}

publish() {
    write_skills skills "$2" "$3" 50
    sealpack namespace create "$1" --public >/dev/null 2>&1
    sealpack publish skills --namespace "$1" >/dev/null
    rm -r skills "$SEALPACK_HOME/cache"
}

if [[ ! -d $data ]]; then
    start_registry "$data" --writes-per-minute 0
    sealpack keygen bench >/dev/null
    publish large 10000 0
    for number in $(seq 1000); do publish "team-$number" 90 "$number"; done
    stop_registry
fi

start_registry "$data"
echo "ready in $ready ms, with $(memory "$registry" VmRSS) MB"
anchor=$SEALPACK_REGISTRY/large#$(curl --silent "$SEALPACK_REGISTRY/v1/ns" | jq -r '.data[0].fingerprint[7:]')
for state in cold warm warm warm; do
    rm -rf project "$SEALPACK_HOME"
    mkdir -p project/.sealpack
    sealpack -C project init --agent claude >/dev/null
    started=$(milliseconds)
    sealpack -C project trust add "$anchor" >/dev/null
    trusted=$(milliseconds)
    rm -r "$SEALPACK_HOME/cache"
    cleared=$(milliseconds)
    sealpack -C project install large/unit-7 --yes >/dev/null
    echo "new client, $state registry: trust add $((trusted - started)) ms, uncached install $(($(milliseconds) - cleared)) ms"
done

started=$(milliseconds)
curl --silent --fail --output /dev/null "$SEALPACK_REGISTRY/v1/search?q=unit"
echo "first search: $(($(milliseconds) - started)) ms"
write_skills skills 300 9999 0
sed -n 's/^description: //p' skills/*/SKILL.md |
    awk '{ print $1; print $2 "+" $3; print substr($4, 1, 3); print $5 "zz" }' | sed 's|^|/v1/search?q=|' >searches
seq -f /v1/ns/team-%g/checkpoint 1000 >checkpoints
for connections in 1 8 32; do
    echo "search, $connections connections (a second, p99 ms): $(load searches "$SEALPACK_REGISTRY" -c $connections)"
done
load checkpoints "$SEALPACK_REGISTRY" >everywhere &
echo "search beside reads of every namespace: $(load searches "$SEALPACK_REGISTRY" -c 8)"
wait $!
echo "those reads: $(cat everywhere)"
echo "memory at most: $(memory "$registry" VmHWM) MB"
