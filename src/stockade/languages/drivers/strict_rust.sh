# strict_rust.sh RUSTC SOURCE
# In JSON diagnostics the program's own text has its quotes escaped, so only the compiler can write these.
"$1" --edition=2021 --crate-name=main --crate-type=bin -F unsafe_code --error-format=json --emit=metadata \
    -o /tmp/main "$2" 2>/tmp/said
if grep -qE '"code":\{"code":"unsafe_code"|"message":"[a-z]+\(unsafe_code\) incompatible' /tmp/said; then
    echo "no_unsafe_code: the program has unsafe code, or allows it"
    exit 77
fi
