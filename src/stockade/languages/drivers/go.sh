# go.sh prepare GO | go.sh check GO ENTRY | go.sh build GO ENTRY
set -e
action=$1 go=$2

if [ "$action" = prepare ]; then
    GOCACHE=$PWD/.build exec "$go" build bufio bytes container/... crypto/md5 crypto/sha256 encoding/csv encoding/hex \
        encoding/json errors flag fmt hash/fnv io/... log math/... os/... path/... reflect regexp sort strconv strings \
        sync/... testing text/... time unicode/...
fi

# Go writes to its cache, and the shared one is read-only: so a private one, of links to the shared files.
export GOCACHE=/tmp/cache
cp -rs /.stockade/prepared "$GOCACHE"
rm -f "$GOCACHE/trim.txt"
cd "$(dirname "$3")"
if [ "$("$go" env GOMOD)" = /dev/null ]; then set -- ./*.go; else set -- .; fi

if [ "$action" = build ]; then
    exec "$go" build -buildmode=exe -ldflags="-s -w" -o /workspace/.build/main "$@"
fi

imports=$("$go" list -e -deps -f '{{if not .Standard}}{{join .Imports "\n"}}{{end}}' "$@")
if denied=$(echo "$imports" | grep -m 1 -xE 'C|unsafe|syscall|plugin|os/(exec|signal|user)|runtime/(cgo|debug)|net|net/(http|rpc|smtp).*'); then
    echo "go_packages: the package $denied is not allowed"
    exit 77
fi
