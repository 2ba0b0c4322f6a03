#!/usr/bin/env bash
# Runs a throwaway OpenSearch on loopback, installing it from conda-forge first.
#
#   scripts/opensearch.sh                              # until interrupted
#   scripts/opensearch.sh go test ./engine/opensearch  # for one command, with OPENSEARCH_URL set
#
# It needs Linux, micromamba, curl and 740 MB. The live test changes cluster settings,
# so give that test only a node that nothing else uses.
#
# OPENSEARCH_PREFIX is where it is installed, and OPENSEARCH_PORT where it listens.
set -euo pipefail

prefix=${OPENSEARCH_PREFIX:-$(dirname "$0")/../.tools/opensearch}
port=${OPENSEARCH_PORT:-19200}
export OPENSEARCH_URL=http://127.0.0.1:$port

fail() {
	echo "$0: $*" >&2
	exit 1
}

mkdir -p "$(dirname "$prefix")"
prefix=$(cd "$(dirname "$prefix")" && pwd)/$(basename "$prefix")
home=$prefix/libexec/opensearch
if [[ ! -x $home/bin/opensearch ]]; then
	command -v micromamba >/dev/null || fail "micromamba is needed to install OpenSearch"
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge opensearch=3.5
fi
mkdir -p "$home/plugins" # the package lacks it

run=$(mktemp -d)
trap 'if [[ -n ${server:-} ]]; then kill "$server" 2>/dev/null || true; wait "$server" || true; fi; rm -rf "$run"' EXIT
cp -RL "$home/config" "$run/config"
mkdir "$run/logs" "$run/tmp"
sed -e "s|logs/|$run/logs/|" -e "s|=data\$|=$run|" "$home/config/jvm.options" >"$run/config/jvm.options"
name=$(basename "$run")
cat >"$run/config/opensearch.yml" <<EOF
cluster.name: $name
discovery.type: single-node
network.host: 127.0.0.1
http.port: $port
transport.port: 0
path.data: $run/data
path.logs: $run/logs
cluster.routing.allocation.disk.threshold_enabled: false
EOF

as_user=(env)
if ((EUID == 0)); then # OpenSearch refuses root
	as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
	chown -R nobody "$run"
	"${as_user[@]}" test -x "$home/bin/opensearch" || fail "the user nobody cannot reach $prefix; set OPENSEARCH_PREFIX"
fi
OPENSEARCH_PATH_CONF=$run/config OPENSEARCH_JAVA_HOME=$prefix/lib/jvm OPENSEARCH_TMPDIR=$run/tmp \
	"${as_user[@]}" "$home/bin/opensearch" >"$run/output" 2>&1 &
server=$!

# The name tells our node from anything else that has the port.
SECONDS=0
until [[ $(curl --silent --noproxy '*' --max-time 5 "$OPENSEARCH_URL/_cluster/health" || true) == *\"$name\"* ]]; do
	if ! kill -0 "$server" 2>/dev/null || ((SECONDS > 180)); then
		tail -n 30 "$run/output" >&2
		fail "OpenSearch did not start"
	fi
	sleep 1
done

if (($#)); then
	"$@"
else
	echo "OPENSEARCH_URL=$OPENSEARCH_URL"
	wait "$server"
fi
