# Runs a session's calls in one shell. docs/languages.md has the channel's format.
#
# Only an interactive shell survives an interrupt or a failed expansion: it drops what it was doing and goes back to its
# prompt. So the loop is the prompt's command, and no prompt is ever reached.
if [[ $- != *i* ]]; then
    exec -a bash "$BASH" --noprofile --noediting --rcfile "$0" +m -i
fi

set +o history +H -E
unset HISTFILE
exec {__channel}<&3 3<&-
__serial=0
readonly __call=${BASH_SOURCE%/*}/session_call.sh

__answer_and_read() {
    __status=${__failure:-$?}
    local length
    builtin trap '' INT
    set +ex
    __failure=
    [[ -z $__serial ]] || builtin printf '%d %d - 0\n' "$__serial" "$__status" >&"$__channel"
    IFS=' ' builtin read -r -u "$__channel" __serial length _ || exit
    LC_ALL=C builtin read -r -u "$__channel" -N "$length" __code
    builtin trap - INT
}

__recall_status() { builtin return "$__status"; }

# Under `set -e` a failure ends the call, and not the shell.
__on_error() {
    local status=$?
    if [[ $- == *e* && $BASHPID == "$$" ]]; then
        __failure=$status
        set +e
        kill -INT $$
    fi
}
trap '{ __on_error; } 2>/dev/null' ERR

readonly -f __answer_and_read __recall_status __on_error
readonly PROMPT_COMMAND='while { __answer_and_read; } 2>/dev/null; do __recall_status && :; builtin source "$__call"; done'
