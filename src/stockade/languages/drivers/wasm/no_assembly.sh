# no_assembly.sh CLANG 'FLAG...' SOURCE...
# Looks in LLVM's own form of the program, where a string is a line of its own that starts with @.
compiler=$1 flags=$2
shift 2
for source; do
    # What does not compile is left for the compiler to report.
    "$compiler" $flags -w -S -emit-llvm -o /tmp/program "$source" 2>/dev/null || exit 0
    if grep -qE '^module asm |^ .*call(br)? [^"]* asm ' /tmp/program; then
        echo "no_inline_assembly: $source has inline assembly"
        exit 77
    fi
done
