#!/usr/bin/env bash
# Times install, doctor and sync beside `cp -r` and the peers, then on 100 and 1,000 units and at the size limit.
#   bench/install.sh SKILLS      the `skills` folder of anthropics/skills
#   PEERS=0 leaves out the slow ones, `skills` and `apm`. RUNS sets how often each command runs.
set -euo pipefail
if [[ -z ${work:-} ]]; then
    # shellcheck source=.ci/tools.sh
    source "$(dirname "$0")/../.ci/tools.sh"
    need_debian git hyperfine time zip
    need_conda gh gh
    need_npm skills skills@1.7.4
    need_pip apm apm-cli==0.35.0
fi
skills=$(realpath "$1")
# shellcheck source=bench/serve-common.sh
source "$(dirname "$0")/serve-common.sh"

start_registry data --writes-per-minute 0
sealpack keygen bench >/dev/null

# publish NAMESPACE FOLDER: also makes template-NAMESPACE, a project that trusts it.
publish() {
    anchor=$(sealpack namespace create "$1" --public --json | jq -r .data.anchor)
    sealpack publish "$2" --namespace "$1" --json >/dev/null
    mkdir "template-$1"
    sealpack -C "template-$1" init --agent claude >/dev/null
    sealpack -C "template-$1" trust add "$anchor" --first-party >/dev/null
}

# median RUNS PREPARE COMMAND, in milliseconds. Each run starts in a new folder, so that no deletion is still under way.
median() {
    local runs=${RUNS:-$1}
    hyperfine -N --warmup "$((runs > 5 ? 2 : 0))" --runs "$runs" --prepare "bash -c '$2'" --export-json times.json "$3" >/dev/null 2>hyperfine.log ||
        { cat hyperfine.log >&2 && exit 1; }
    jq '.results[0].median * 10000 | round / 10' times.json
}
fresh() { echo "mv run \$(mktemp -u old/XXXXXXXX); mkdir run; cp -r template-$1 run/project; sync"; }
client="env SEALPACK_HOME=$work/run/home sealpack -C run/project"
# row NAME LABEL MILLISECONDS
row() {
    record "$1" "$3" >/dev/null
    printf '%-44s %9s ms %8.2fx cp -r\n' "$2" "$3" "$(jq -n "$3 / $floor")"
}

# peak NAMESPACE SOURCE: the megabytes that a cold install needs.
peak() {
    bash -c "$(fresh "$1")"
    # shellcheck disable=SC2086
    /usr/bin/time -f %M -o peak $client install "$2" --yes --allow-code --allow-unsigned >/dev/null &&
        echo $(($(cat peak) * 1024 / 1000000))
}
mkdir old run

# suite NAMESPACE FOLDER RUNS
suite() {
    publish "$1" "$2"
    floor=$(median "$3" "$(fresh "$1")" "cp -r $2 run/copy")
    printf '\n%s: %s units, %s files, %s\n' "$1" "$(find "$2" -maxdepth 2 -name SKILL.md | wc -l)" "$(find "$2" -type f | wc -l)" "$(du -sh --apparent-size "$2" | cut -f1)"
    row "$1.copy" "cp -r" "$floor"
    row "$1.folder" "install from a folder, cold" "$(median "$3" "$(fresh "$1")" "$client install $2 --yes --allow-code --allow-unsigned")"
    cold=$(median "$3" "$(fresh "$1")" "$client install $1/* --allow-code")
    row "$1.install" "install from the registry, cold" "$cold"
    row "$1.doctor" "doctor" "$(median "$3" true "$client doctor")"
    row "$1.sync" "sync, nothing to do" "$(median "$3" true "$client sync")"
    from_registry=$(peak "$1" "$1/*")
    from_folder=$(peak "$1" "$2")
    record "$1.memory" $((from_registry > from_folder ? from_registry : from_folder)) >/dev/null
    echo "peak memory of a cold install: $from_registry MB from the registry, $from_folder MB from a folder"
}

suite acme "$skills" 20
in_project="env --chdir=run/project"
# A peer's time counts only if it did the whole job.
installed_all() { diff <(cd "$skills" && ls -d -- */SKILL.md) <(cd run/project/.claude/skills && ls -d -- */SKILL.md); }
row gh "gh skill install" "$(median 10 "$(fresh acme)" "$in_project gh skill install $skills --from-local --all --agent claude-code")"
installed_all
if [[ ${PEERS:-1} == 1 ]]; then
    "$root/bench/well-known.sh" "$skills" www
    start_nginx
    row skills "skills add" "$(median 3 "$(fresh acme)" "$in_project skills add $static -s * -a claude-code -y")"
    installed_all
    bash -c "$(fresh acme)"
    mkdir package && cp -r "$skills" package/skills
    printf 'name: set\nversion: 1.0.0\n' >package/apm.yml
    $in_project apm install "$work/package" -t claude >/dev/null
    row apm "apm audit" "$(median 3 true "$in_project apm audit --ci --no-policy")"
fi

for delay in 0 50; do
    python3 "$root/bench/delay.py" $((7900 + delay)) 7878 "$delay" &
    cp -r template-acme "template-delay$delay"
    sed -i "s/:7878/:$((7900 + delay))/" "template-delay$delay/.sealpack/trust.toml"
    sleep 0.5
    delayed[delay]=$(median 7 "$(fresh "delay$delay")" "$client install acme/* --allow-code")
done
printf 'with 50 ms of round-trip delay: %s ms, %.1f round trips more\n' "${delayed[50]}" \
    "$(record round-trips "$(jq -n "(${delayed[50]} - ${delayed[0]}) / 50")")"

for count in 1 100 1000; do
    write_skills "units-$count" "$count" 1 2500
    suite "units-$count" "$work/units-$count" 7
done

write_skills limit 1 1 10
for part in 1 2 3 4; do
    write_skills part 1 "$part" 4000000
    head -c $((24 << 20)) part/unit-1/SKILL.md | tail -n +5 >"limit/unit-1/part-$part.md"
done
suite limit "$work/limit" 3
