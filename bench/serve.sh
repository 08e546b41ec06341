#!/usr/bin/env bash
# Reads and serial publishes of 200 units of 20 KB, beside one nginx worker and Verdaccio.
set -euo pipefail
# shellcheck source=bench/serve-common.sh
source "$(dirname "$0")/serve-common.sh"

# rate NAME PATHS_FILE URL WRK_FLAG...
rate() {
    local measured
    measured=$(load "${@:2}") && record "$1" "${measured% *}"
}

# Sends the requests of a curl configuration one after another on one connection, and prints how many a second.
serially() {
    local started
    started=$(milliseconds)
    sed '$d' "$1" | curl --silent --show-error --fail-early --config - >/dev/null || return
    echo $((200 * 1000 / ($(milliseconds) - started)))
}

# upload METHOD URL FILE TYPE TOKEN
upload() {
    printf 'fail\nrequest %s\nurl %s\ndata-binary @%s\nheader content-type:%s\nheader expect:\noauth2-bearer %s\nnext\n' "$@"
}

write_skills skills 200 1 3700
start_registry data
idle=$(record idle "$(memory "$registry" VmRSS)")
sealpack keygen bench >/dev/null
sealpack namespace create acme --public >/dev/null 2>&1
for unit in $(seq -f unit-%g 200); do
    sealpack pack "skills/$unit" --namespace acme --version 1.0.0 -o "$unit.zip" >/dev/null
    sealpack sign "$unit.zip" >/dev/null
    upload POST "$SEALPACK_REGISTRY/v1/ns/acme/releases" "$unit.zip" application/zip "$SEALPACK_TOKEN" >>ours.curl
    mkdir package
    cp "skills/$unit/SKILL.md" package
    jq -n --arg name "$unit" --arg text "$(sed -n 's/^description: //p' package/SKILL.md)" \
        '{name: $name, version: "1.0.0", description: $text}' >package/package.json
    jq --arg data "$(tar cz package | base64 -w 0)" --arg file "$unit-1.0.0.tgz" \
        '{name, "dist-tags": {latest: .version}, _attachments: {($file): {data: $data}},
          versions: {(.version): (. + {dist: {tarball: "http://127.0.0.1:4873/\(.name)/-/\($file)"}})}}' \
        package/package.json >"$unit.json"
    rm -r package
done
publishes=$(record publishes "$(serially ours.curl)")

sealpack export acme www >/dev/null 2>&1
mkdir www/v1/ns/acme/units
seq -f /v1/ns/acme/units/unit-%g 200 >metadata
xargs -I {} curl --silent --fail --output "www{}" "$SEALPACK_REGISTRY{}" <metadata
(cd www && printf '/%s\n' v1/ns/acme/archives/*) >archives
sed -n 's/^description: //p' skills/*/SKILL.md | cut -d ' ' -f 1 >words
sed 's|^|/v1/search?q=|' words >searches
echo /v1/ns/acme/checkpoint >checkpoint
echo '/v1/ns/acme/checkpoint?size=0' >current

start_nginx
printf '%-14s %10s %10s %12s\n' requests/s nginx sealpack 'with a token'
for paths in metadata archives checkpoint current; do
    printf '%-14s %10s %10s %12s\n' $paths "$(rate $paths.nginx $paths "$static")" \
        "$(rate $paths.public $paths "$SEALPACK_REGISTRY")" \
        "$(rate $paths.token $paths "$SEALPACK_REGISTRY" -H "Authorization: Bearer $SEALPACK_TOKEN")"
done
echo "sealpack: $publishes publishes/s, $(rate searches searches "$SEALPACK_REGISTRY") searches/s," \
    "first start $(record start "$ready") ms, $idle MB idle, $(memory "$registry" VmHWM) MB at most"

cat >verdaccio.yaml <<'YAML'
storage: ./storage
auth: { htpasswd: { file: ./htpasswd } }
packages: { "**": { access: $all, publish: $authenticated } }
security: { api: { jwt: { sign: { expiresIn: 1d } } } } # Its default tokens cost a bcrypt a request.
log: { type: stdout, level: error }
YAML
verdaccio --config verdaccio.yaml --listen 127.0.0.1:4873 >/dev/null 2>&1 &
peer=$!
token=$(curl --silent --fail --retry 20 --retry-delay 1 --retry-connrefused --request PUT \
    --json '{"name":"bench","password":"benchmark"}' http://127.0.0.1:4873/-/user/org.couchdb.user:bench | jq -r .token)
for unit in $(seq -f unit-%g 200); do
    upload PUT "http://127.0.0.1:4873/$unit" "$unit.json" application/json "$token"
    echo "/$unit" >>packages
    echo "/$unit/-/$unit-1.0.0.tgz" >>tarballs
done >theirs.curl
echo "verdaccio: $(record publishes.verdaccio "$(serially theirs.curl)") publishes/s," \
    "$(rate metadata.verdaccio packages http://127.0.0.1:4873) metadata/s," \
    "$(rate archives.verdaccio tarballs http://127.0.0.1:4873) archives/s," \
    "$(memory $peer VmHWM) MB at most"
