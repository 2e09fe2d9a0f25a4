for _ in 1; do builtin eval -- "$__code"; done  # on the first line, so that errors count the call's own lines
# With no prompt, a shell forgets finished commands only inside a sourced file. Elsewhere each would stay a job.
# The loop is for a stray `break` or `continue`.
