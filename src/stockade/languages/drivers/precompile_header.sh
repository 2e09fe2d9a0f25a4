# precompile_header.sh COMPILER FLAG...
set -e
mkdir .build/bits
echo '#include <bits/stdc++.h>' >all.h
exec "$@" -x c++-header all.h -o .build/bits/stdc++.h.gch
