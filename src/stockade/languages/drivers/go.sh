# go.sh prepare GO | go.sh check GO ENTRY | go.sh build GO ENTRY
set -e
action=$1 go=$2

if [ "$action" = prepare ]; then
    GOCACHE=$PWD/.build "$go" build bufio bytes container/... crypto/md5 crypto/sha256 encoding/csv encoding/hex \
        encoding/json errors flag fmt hash/fnv io/... log math/... os/... path/... reflect regexp sort strconv strings \
        sync/... testing text/... time unicode/...
    exec rm -f .build/trim.txt
fi

# Go writes to its cache, and the shared one is read-only: so a private one, of links to the shared files.
export GOCACHE=/tmp/cache
cp -rs /.stockade/prepared "$GOCACHE"
case $3 in */*) cd "${3%/*}" ;; esac
module=$PWD
while [ -n "$module" ] && [ ! -f "$module/go.mod" ]; do module=${module%/*}; done
if [ -n "$module" ]; then set -- .; else set -- ./*.go; fi

if [ "$action" = build ]; then
    exec "$go" build -buildmode=exe -ldflags="-s -w" -o /workspace/.build/main "$@"
fi

imports=$("$go" list -e -deps -f '{{if not .Standard}}{{join .Imports "\n"}}{{if or .SFiles .SysoFiles}}
assembly?{{end}}{{end}}' "$@")
if echo "$imports" | grep -qxF 'assembly?'; then
    echo "no_inline_assembly: a package has assembly or object files"
    exit 77
fi
if denied=$(echo "$imports" | grep -m 1 -xE 'C|unsafe|syscall|plugin|os/(exec|signal|user)|runtime/(cgo|debug)|net|net/(http|rpc|smtp).*'); then
    echo "go_packages: the package $denied is not allowed"
    exit 77
fi
