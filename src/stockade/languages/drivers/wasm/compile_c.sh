#!/bin/sh
# Usage: compile_c.sh PYTHON CLANG ARGUMENT...
set -e
python=$1
shift
"$@" -o /tmp/main.wasm
exec "$python" /.stockade/wasm/compile.py /tmp/main.wasm
