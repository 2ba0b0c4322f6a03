#!/usr/bin/env bash
# Installs the last commit as a stranger would, outside the checkout: from a
# clone as the README says, from a git URL, and from a module zip. Each way runs
# examples/minimal against a real Valkey, and reads the count back with the CLI.
# Needs git, curl and valkey-server.
set -euo pipefail

module=github.com/otelsearch/otelsearch
repo=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
pids=()
trap 'kill "${pids[@]}" 2>/dev/null; wait; rm -rf "$work"' EXIT

fail() { echo "FAIL: $*" >&2; exit 1; }
await() { for _ in $(seq 600); do "$@" && return; sleep 0.1; done; fail "$*"; }

git clone -q "$repo" "$work/otelsearch"
git -C "$work/otelsearch" tag -f v0.0.1 >/dev/null

valkey-server --port 0 --unixsocket "$work/valkey" --save '' --dir "$work" >/dev/null &
pids+=($!)
await test -S "$work/valkey"

echo "== the README's first command"
(cd "$work/otelsearch" && go build -trimpath -o "$work/metasearch" ./examples/metasearch)
env -u VALKEY_URL "$work/metasearch" -demo -addr 127.0.0.1:0 >"$work/demo.log" 2>&1 &
pids+=($!)
await grep -q 'http://127.0.0.1' "$work/demo.log"
demo=$(grep -om1 'http://127.0.0.1:[0-9]*' "$work/demo.log" | head -1)
degraded() { curl -fs "$demo/stats/" | grep -i 'class="[^"]*degraded' >/dev/null; }
await degraded
kill "${pids[-1]}"

# Dependencies come from this machine's cache where it has them.
proxies="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
export GOFLAGS="-modcacherw -trimpath -buildvcs=false" GONOSUMDB=$module GOBIN=$work/bin VALKEY_URL=unix://$work/valkey
runs=0

# adopt COMMAND... makes a new module, gets the library with the command, and runs it.
adopt() {
	cd "$(mktemp -d "$work/app.XXXX")"
	cp "$work/otelsearch/examples/minimal/main.go" .
	go mod init example.com/app 2>/dev/null
	"$@"
	go mod tidy
	go run .
	runs=$((runs + 1))
	"$GOBIN/enginestats" show --days 2 --format csv | awk -F, -v want=$runs '$1 == "books" { n += $3 } END { exit n != want }' ||
		fail "Valkey does not have $runs queries"
	rm "$GOBIN/enginestats"
}

echo "== from a clone"
(cd "$work/otelsearch" && go install ./cmd/enginestats)
adopt go mod edit -replace "$module=$work/otelsearch"

echo "== from a git URL"
export GOMODCACHE=$work/git-cache GOPROXY=$proxies GONOPROXY=$module
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/otelsearch.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
cd "$work"
go install "$module/cmd/enginestats@v0.0.1"
adopt go get "$module@v0.0.1"

echo "== from a module zip"
mkdir -p "$work/proxy/$module"
cp -r "$GOMODCACHE/cache/download/$module/@v" "$work/proxy/$module/"
export GOMODCACHE=$work/zip-cache GOPROXY=file://$work/proxy,$proxies GONOPROXY=none
unset GIT_CONFIG_COUNT
cd "$work"
go install "$module/cmd/enginestats@v0.0.1"
adopt go get "$module@v0.0.1"

echo "== the root package and engine link no SDK, Valkey client or gRPC"
linked=$(go list -deps "$module" "$module/engine")
if grep -E 'opentelemetry.io/otel/sdk|valkey|grpc' <<<"$linked"; then fail "they link the packages above"; fi
echo ok
