# What both package checks use. They source it from the root of the checkout.
set -euo pipefail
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

# The same, with the module that is installed under PREFIX.
lua_job_in_prefix() {
  LUA_PATH="$2/share/lua/5.1/?.lua;$2/share/lua/5.1/?/init.lua" LUA_CPATH="$2/lib/lua/5.1/?.so" \
    lua_job "$1" "$2"
}

# Builds the C example with the flags of pkg-config, as a makefile's recipe would, and runs it.
c_job_by_pkg_config() {
  eval "cc \"\$checkout/examples/c/hello.c\" -o hello \
    $(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs swimring)"
  LD_LIBRARY_PATH=$1/lib timeout -s KILL 120 ./hello
}
