#!/usr/bin/env bash
# Source this, then call `need_*` for each outside program. They are installed once, outside the checkout, and put on PATH.

tools="${XDG_CACHE_HOME:-$HOME/.cache}/sealpack-ci"

need_debian() {
    if ! dpkg -s "$@" >/dev/null 2>&1; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$@" >/dev/null
    fi
}

# need_conda FOLDER PACKAGE...
need_conda() {
    local prefix="$tools/$1"
    shift
    if [[ "$(cat "$prefix/.installed" 2>/dev/null)" != "$*" ]]; then
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@"
        echo "$*" >"$prefix/.installed"
    fi
    PATH="$prefix/bin:$PATH"
}

need_node() {
    node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null || need_conda node nodejs=22
}

# need_npm FOLDER PACKAGE@VERSION...
need_npm() {
    local prefix="$tools/$1"
    shift
    need_node
    if [[ "$(cat "$prefix/.installed" 2>/dev/null)" != "$*" ]]; then
        npm install --prefix "$prefix" --no-audit --no-fund --loglevel error "$@"
        echo "$*" >"$prefix/.installed"
    fi
    PATH="$prefix/node_modules/.bin:$PATH"
}

# need_pip FOLDER PACKAGE==VERSION...
need_pip() {
    local prefix="$tools/$1"
    shift
    if [[ "$(cat "$prefix/.installed" 2>/dev/null)" != "$*" ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_debian python3-venv
        python3 -m venv "$prefix"
        "$prefix/bin/pip" install --quiet "$@"
        echo "$*" >"$prefix/.installed"
    fi
    PATH="$prefix/bin:$PATH"
}
