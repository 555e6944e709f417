# What bench/calls and bench/paths share: the two programs, and a way to compare them.
library=$(realpath "${LIBRARY_DIR:-target/release}")
export LUA_PATH="$PWD/lua/?.lua;$PWD/lua/?/init.lua;;" LUA_CPATH="$library/?.so;;"
cc -O2 -Iinclude bench/src/calls.c "$library/libswimring.a" -lpthread -lm -o target/bench-calls

# WITHIN is a command that runs them, such as bench/src/path.
in_c() { tests/isolated 60 ${WITHIN:-} target/bench-calls "$@"; }
in_tarantool() { tests/isolated 60 ${WITHIN:-} tarantool bench/src/calls.lua "$@" </dev/null 2>target/bench-calls.log; }
median() { tr ' ' '\n' <<<"${1# }" | sort -n | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }

# Takes the callers, the size, and the rivals, which take turns. MEASURE is calls.lua's last argument.
compare() {
  local callers=$1 size=$2 rival
  local -A figures
  shift 2
  for _ in $(seq "${ROUNDS:-5}"); do
    for rival; do figures[$rival]+=" $(in_$rival "$callers" "$size" "${SECONDS_EACH:-0.4}" ${MEASURE:-})"; done
  done
  for rival; do
    awk -v case="$callers x $size B" -v rival="$rival" -v figure="$(median "${figures[$rival]}")" \
      -v udp="$(median "${figures[c udp]:-0}")" -v netbox="$(median "${figures[tarantool netbox]}")" \
      'BEGIN { printf "%-14s %-17s %9.1f %6.2f x net.box", case, rival, figure, figure / netbox
               print udp ? sprintf(" %6.2f UDP round trips", udp / figure) : "" }'
  done
}

# Runs the parts that the command line names, or else all of PARTS.
run_parts() { for part in ${*:-$PARTS}; do "$part"; done; }
