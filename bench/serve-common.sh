#!/usr/bin/env bash
# What the benchmarks with a registry share. They run in a network namespace with only loopback, so they need root.
# SEALPACK_BIN_DIR names the release builds.

root=$(realpath "$(dirname "$0")/..")
if [[ -z ${work:-} ]]; then
    # shellcheck source=.ci/tools.sh
    source "$root/.ci/tools.sh"
    need_debian curl iproute2 jq nginx-light wrk
    need_npm verdaccio verdaccio@6.10.4
    work=$(mktemp -d) exec unshare --net "$0" "$@"
fi
ip link set lo up
chmod 755 "$work"
PATH="${SEALPACK_BIN_DIR:-$root/target/release}:$PATH"
export HOME=$work SEALPACK_HOME=$work/home SEALPACK_REGISTRY=http://127.0.0.1:7878 DO_NOT_TRACK=1
cd "$work" || exit

milliseconds() { echo $((${EPOCHREALTIME/./} / 1000)); }

# record NAME VALUE: prints the value, and keeps it for bench/run.sh.
record() { [[ -n $2 ]] && echo "$1=$2" >>"${FIGURES:-/dev/null}" && echo "$2"; }

# start_nginx: one worker serves the folder `www` at $static.
start_nginx() {
    cat >nginx.conf <<CONF
daemon off; worker_processes 1; pid nginx.pid; error_log stderr crit; events {}
http { access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000000; server { listen 127.0.0.1:8080; root www; } }
CONF
    nginx -p "$work" -c nginx.conf &
    static=http://127.0.0.1:8080
    curl --silent --retry 5 --retry-connrefused --output /dev/null "$static"
}

# memory PID VmRSS|VmHWM, in MB
memory() { awk -v field="$2:" '$1 == field { printf "%.0f", $2 * 1024 / 1e6 }' "/proc/$1/status"; }

# start_registry DATA FLAG...: sets $registry to its pid, and $ready to the milliseconds until it answered /readyz.
start_registry() {
    local started
    started=$(milliseconds)
    exec 3< <(exec sealpack-registry serve --data "$@" 2>"$work/registry.log")
    registry=$!
    trap 'kill "$registry"; jobs -p | xargs -r kill; wait; rm -rf "$work"' EXIT
    read -r <&3
    curl --silent --fail --output /dev/null "$SEALPACK_REGISTRY/readyz"
    # shellcheck disable=SC2034
    ready=$(($(milliseconds) - started))
    SEALPACK_TOKEN=$(cat "$1/admin.token")
    export SEALPACK_TOKEN
}

stop_registry() {
    kill "$registry"
    wait "$registry"
}

# write_skills FOLDER COUNT SEED BODY_WORDS: skills with 30-word descriptions, of made-up words in a skewed vocabulary.
write_skills() {
    seq -f "$1/unit-%g" "$2" | xargs mkdir -p
    awk -v folder="$1" -v count="$2" -v seed="$3" -v words="$4" '
        function word(n, text) {
            for (n = int(exp(rand() * log(20000))) + 70; n > 0; n = int(n / 70))
                text = text substr("bdfghklmnprstv", n % 14 + 1, 1) substr("aeiou", int(n / 14) % 5 + 1, 1)
            return text
        }
        BEGIN {
            srand(seed)
            for (unit = 1; unit <= count; unit++) {
                file = folder "/unit-" unit "/SKILL.md"
                printf "---\nname: unit-%d\ndescription:", unit > file
                for (i = 0; i < 30; i++) printf " %s", word() > file
                printf "\n---\n" > file
                for (i = 1; i <= words; i++) printf "%s%s", word(), (i % 12 ? " " : ".\n") > file
                close(file)
            }
        }'
}

# load PATHS_FILE URL WRK_FLAG...: asks for the paths in turn, and prints requests a second and the p99 in milliseconds.
load() {
    cat >"$1.lua" <<LUA
local requests, turn = {}, 0
function init() for path in io.lines("$1") do requests[#requests + 1] = wrk.format(nil, path) end end
function request() turn = turn % #requests + 1 return requests[turn] end
function done(summary, latency)
    local errors = summary.errors
    if errors.status + errors.connect + errors.read > 0 then io.stderr:write("requests failed\n") os.exit(1) end
    print(string.format("%.0f %.1f", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000))
end
LUA
    wrk -t1 -c32 -d"${SECONDS_EACH:-5}s" --timeout 30s --script "$1.lua" "${@:2}" | tail -n 1
}
