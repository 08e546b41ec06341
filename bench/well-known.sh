#!/usr/bin/env bash
# Writes a static well-known index of the skills in a folder, with a zip of each: bench/well-known.sh SKILLS SITE
set -euo pipefail
index=$(realpath -m "$2")/.well-known/agent-skills
rm -rf "$index" && mkdir -p "$index"
find "$1" -name SKILL.md -printf '%h\n' | sort | while read -r skill; do
    name=$(basename "$skill")
    (cd "$skill" && zip --quiet --recurse-paths "$index/$name.zip" .)
    jq -n --arg name "$name" --arg digest "sha256:$(sha256sum <"$index/$name.zip" | cut -c-64)" \
        '{$name, description: $name, type: "archive", url: "\($name).zip", $digest}'
done | jq -s '{"$schema": "https://schemas.agentskills.io/discovery/0.2.0/schema.json", skills: .}' >"$index/index.json"
