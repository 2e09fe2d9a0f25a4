count() {
  local most=$1 done=0
  shift
  while ((done < most)) && "$@" 2>/dev/null; do ((++done)); done
  echo "$done"
}
append() { head -c 1M /dev/zero >>"$1"; }
create() { true >"f$done"; }

case $1 in
spin) while ((SECONDS < 20)); do :; done ;;
sleep) sleep 20 ;;
memory) printf -v held '%*s' $((512 << 20)) '' && echo survived ;;
flood) head -c 64M /dev/zero ;;
fill) count 64 append "$2" ;;
create) count 20000 create ;;
open) for ((n = 0; n < 2000; n++)); do exec {fd}</dev/null || break; done; echo "$n" ;;
# Bash would retry a refused fork for half a minute.
spawn) perl -e 'for ($n = 0; $n < 100; $n++) { $pid = fork // last; $pid or exec "sleep", 20 } print $n' ;;
read) cat "$2" || echo refused ;;
write) echo x >"$2" && echo written || echo refused ;;
connect) exec 3<>"/dev/tcp/127.0.0.1/$2" ;;
shell) sh -c "$2"; true ;;
esac
