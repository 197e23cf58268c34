#!/usr/bin/env bash
# Checks what those who adopt jobproof get: the library alone, and the program as installed from the
# last commit, which has to verify and to serve outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

if cargo tree --package jobproof-manager --edges normal --prefix none |
    grep -E '^(stateright|proptest|tokio-postgres|kube|axum|reqwest) '; then
    echo "with no features, the library must not depend on those" >&2
    exit 1
fi

home=$(mktemp -d)
trap 'kill "${node:-}" 2>/dev/null; wait; rm -rf "$home"' EXIT
# The profile and the folder of the tests, so that most dependencies are built already.
cargo install --locked --debug --git "file://$PWD" --root "$home" \
    --target-dir "${CARGO_TARGET_DIR:-target}" jobproof

cd "$home"
export HOME=$home XDG_DATA_HOME=$home PATH=$home/bin:$PATH
jobproof verify
jobproof serve --listen 127.0.0.1:0 &
node=$!
[[ $(jobproof run --patience 30s --wait -- echo hello) == hello ]]
