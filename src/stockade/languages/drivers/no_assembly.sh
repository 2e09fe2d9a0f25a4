# no_assembly.sh COMPILER 'FLAG...' SOURCE...
# Asks the compiler what it made of the source, so that a comment or a string cannot trip the rule, nor a macro hide from it.
compiler=$1 flags=$2
shift 2
for source; do
    # What does not compile is left for the compiler to report.
    "$compiler" $flags -w -S -fdump-tree-gimple=/tmp/functions -o /tmp/assembly "$source" 2>/dev/null || exit 0
    # Statements show in the functions' dump, even empty ones. Those outside any function show only in the assembly,
    # between its markers, where libstdc++ puts one line of its own.
    if grep -qs '^ *__asm__' /tmp/functions ||
        sed -n '/^#APP$/,/^#NO_APP$/p' /tmp/assembly | grep -qvE '^#(NO_)?APP$|ios_base_library_initv$'; then
        echo "no_inline_assembly: $source has inline assembly"
        exit 77
    fi
done
