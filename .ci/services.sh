#!/usr/bin/env bash
# Runs a command beside PostgreSQL and an S3 server, in a network namespace that has only loopback. Needs root.
#   .ci/services.sh COMMAND...
#   "$SEALPACK_TEST_RESTART" restart postgres|s3     from within that command
set -euo pipefail

pg_ctl() {
    local bin
    bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
    (cd / && runuser -u postgres -- "$bin/pg_ctl" --silent --pgdata "$SERVICES/postgres/data" "$@")
}

start_postgres() {
    pg_ctl start --log "$SERVICES/postgres/log" -o "-k '' -c listen_addresses=127.0.0.1 -p 5432"
}

stop_postgres() {
    pg_ctl stop --mode immediate
}

start_s3() {
    (cd "$SERVICES/s3" && HOME=$PWD exec weed server -dir=. -ip=127.0.0.1 -s3 -master.telemetry=false \
        -master.volumeSizeLimitMB=64 -volume.max=50 -volume.preStopSeconds=0) >>"$SERVICES/s3.log" 2>&1 &
    echo $! >"$SERVICES/s3.pid"
    disown
    s3_put test || true # After a restart the bucket is there already.
    s3_put test/ready --retry-all-errors
}

s3_put() {
    curl --silent --fail --retry 60 --retry-connrefused --retry-delay 1 --output /dev/null --request PUT --data '' \
        --aws-sigv4 aws:amz:us-east-1:s3 --user test:test --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
        "${@:2}" "$AWS_ENDPOINT/$1"
}

stop_s3() {
    local pid
    pid=$(cat "$SERVICES/s3.pid")
    kill "$pid"
    while [[ $(ps -o stat= -p "$pid") == [^Z]* ]]; do sleep 0.1; done
}

if [[ $1 == restart ]]; then
    "stop_$2"
    "start_$2"
elif [[ -z ${SERVICES:-} ]]; then
    # shellcheck source=.ci/tools.sh
    source "$(dirname "$0")/tools.sh"
    need_debian curl iproute2 postgresql procps
    need_conda s3 seaweedfs=4.18
    SERVICES=$(mktemp -d) exec unshare --net "$0" "$@"
else
    trap 'stop_postgres; kill -9 "$(cat "$SERVICES/s3.pid")"; rm -rf "$SERVICES"' EXIT
    ip link set lo up
    chmod 755 "$SERVICES"
    mkdir "$SERVICES/s3"
    install -d -o postgres "$SERVICES/postgres"
    unset "${!AWS_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
    export AWS_ENDPOINT=http://127.0.0.1:8333 AWS_ALLOW_HTTP=true AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test
    export SEALPACK_TEST_POSTGRES=postgres://postgres@127.0.0.1:5432 SEALPACK_TEST_S3=s3://test
    SEALPACK_TEST_RESTART=$(realpath "$0")
    export SEALPACK_TEST_RESTART
    pg_ctl init -o '--auth=trust --no-sync --encoding=UTF8'
    start_postgres
    start_s3
    "$@"
fi
