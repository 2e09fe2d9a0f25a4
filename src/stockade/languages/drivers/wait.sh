# Read, as BASH_ENV, by a Bash that starts ahead of its script. Bash opens the script only once this has returned.
unset BASH_ENV
printf ready >&3
read -rN1 -u3 _
exec 3<&-
SECONDS=0
: "$BASH" # what a new Bash has in $_
