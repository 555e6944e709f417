# What both package checks use. They source it from the root of the checkout.
set -euo pipefail
source tests/tarantool.sh
checkout=$PWD
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
unset LUA_PATH LUA_CPATH LD_LIBRARY_PATH DESTDIR MAKEFLAGS SUDO_USER

# Runs a command, and shows its output only if it fails.
step() {
  local claim=$1 status
  shift
  set +e
  (set -e; "$@") </dev/null >"$work/output" 2>&1
  status=$?
  set -e
  [[ $status == 0 ]] || { tail -n 40 "$work/output"; echo "not ok - $claim"; exit 1; }
  echo "ok - $claim"
}

# Runs the main job under HOST, from the present directory, with the swimring found in DIRECTORY.
lua_job() { timeout -s KILL 120 "$1" "$checkout/tests/packages/job.lua" "$2"; }

# Prints the shell sample that starts with these words, from docs/install.md or from another PAGE.
sample() {
  sed -n "/^\`\`\`sh/,/^\`\`\`\$/p" "$checkout/docs/${2:-install.md}" |
    sed -n "/^$1/,/^\`/p" | grep '^[^`]'
}

# Sets the environment for PREFIX, as the manual says.
use_prefix() {
  local PREFIX=$1
  sample 'export PATH=..PREFIX' >"$work/environment"
  source "$work/environment"
}

# The main job under HOST, with the module that is installed under PREFIX.
lua_job_in_prefix() {
  use_prefix "$2"
  lua_job "$1" "$2"
}

# Builds the C example against PREFIX by the manual's command that starts with WORDS, passed through
# a sed SCRIPT, and runs the PROGRAM that it makes.
c_job() {
  local prefix=$1 words=$2 program=$3 script=${4:-}
  use_prefix "$prefix"
  cd "$(mktemp -d -p "$work")"
  cp -R "$checkout/examples" .
  sample "$words" | sed "$script" | sh -e
  timeout -s KILL 120 "./$program"
}
