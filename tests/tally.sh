# For the test scripts, sourced at the project's root: runs checks a few at a time and counts them.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
library=$(realpath -m "${LIBRARY_DIR:-target/release}")
ln -s "$library/libswimring.so" "$scratch/libswimring.so.1"
export LD_LIBRARY_PATH=$scratch
export LUA_PATH="$PWD/lua/?.lua;$PWD/lua/?/init.lua;;" LUA_CPATH="$library/?.so;;"
checks=0

# check NAME COMMAND...
check() {
  local name=$1 log=$scratch/$((++checks)).log
  shift
  while (($(jobs -rp | wc -l) >= 2 * $(nproc))); do wait -n || true; done
  { "$@" && rm "$log" || echo "FAILED with status $?: $name"; } </dev/null >"$log" 2>&1 &
}

report() {
  wait
  local failed=$(find "$scratch" -maxdepth 1 -name '*.log' | wc -l)
  ((failed == 0)) || tail -n 20 "$scratch"/*.log
  echo "$((checks - failed)) passed, $failed failed"
  ((failed == 0 && checks > 0))
}
