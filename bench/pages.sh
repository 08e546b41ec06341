#!/usr/bin/env bash
# Times each page of the site and the Hub, with UNITS skills published and installed. Fails if a median is over 50 ms.
#   cargo build --release && bench/pages.sh [UNITS] [a real skill's folder, to publish as well]
set -euo pipefail
units=${1:-1000}
real=${2:+$(realpath "$2")}
bin=${SEALPACK_BIN_DIR:-$(realpath "$(dirname "$0")/../target/release")}
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
cd "$work"
export HOME=$work SEALPACK_HOME=$work/home PATH=$bin:$PATH

address_in() {
    timeout 10 sh -c "until grep -qs 'listening on' $1; do sleep 0.05; done"
    sed 's/.*listening on //' "$1"
}

# Prints the first, the median and the slowest of COUNT requests, each on a new connection.
measure() {
    local label=$1 url=$2 count=${3:-31} times
    mapfile -t times < <(for _ in $(seq "$count"); do
        curl -fsS --noproxy '*' -o /dev/null -w '%{time_total}\n' -H "Cookie: $cookie" "$url" || echo 999
    done)
    printf '%s\n' "${times[@]}" | sort -n | awk -v label="$label" -v first="${times[0]}" '
        { all[NR] = $1 * 1000 }
        END { median = all[int((NR + 1) / 2)]; printf "%-30s %7.1f %7.1f %7.1f\n", label, first * 1000, median, all[NR]; exit median > 50 }'
}

sealpack-registry serve --data data --listen 127.0.0.1:0 --writes-per-minute 100000 >registry.out 2>/dev/null &
site=$(address_in registry.out)
body=$(for step in $(seq 100); do echo "$step. Read the **input**, check it against \`rules-$step.md\`, and report."; done)
mkdir project skills
for name in $(seq -f 'skill-%g' "$units"); do
    mkdir "skills/$name"
    printf -- '---\nname: %s\ndescription: %s\n---\n\n%s\n' "$name" "${body:0:66} Use it for $name." "$body" >"skills/$name/SKILL.md"
done
{
    sealpack login "$site" --token-stdin <data/admin.token
    sealpack keygen bench
    anchor=$(sealpack --json namespace create acme --public | grep -o 'http[^"]*' | head -n 1)
    sealpack publish skills ${real:+"$real"} --namespace acme
    echo "One more step." >>skills/skill-1/SKILL.md
    sealpack -C project init --agent claude
    sealpack -C project trust add "$anchor"
    sealpack -C project install 'acme/*' --yes --allow-code
    sealpack publish skills/skill-1 --namespace acme
} >setup.log 2>&1 || { tail setup.log >&2; exit 2; }
sealpack -C project hub --listen 127.0.0.1:0 >hub.out &
opening=$(address_in hub.out)
cookie=$(curl -sI --noproxy '*' "$opening" | sed -n 's/^set-cookie: \([^;]*\).*/\1/p')
hub=${opening%/\?*}/p/project
unit=$(basename "${real:-skill-2}")

status=0
printf '%-30s %7s %7s %7s\n' "ms" first median slowest
for page in "" "?q=skill+7" acme acme/-/history "acme/$unit" "acme/skill-1?from=0.1.0"; do
    measure "site /$page" "$site/$page" || status=1
done
for page in installed catalog "catalog?q=skill+7" "review?unit=$unit" audit trust; do
    measure "hub $page" "$hub/$page" || status=1
done
# This runs the gate on every unit, so the page loads it afterwards and it has no target.
measure "hub drift and updates" "$hub/checks" 3 || true
exit "$status"
