# strict_java.sh JAVA SOURCE...
# A program breaks the rule if it compiles with every module and not with java.base alone.
java=$1
shift
compiles() { "$java" @/.stockade/prepared/options "$@" 2>/tmp/said; }
compiles -Dmodules=java.base Compile "$@" && exit 0
first=$(grep -m 1 -o 'error: .*' /tmp/said)
compiles Compile "$@" || exit 0
echo "java_modules: only java.base may be used (${first#error: })"
exit 77
