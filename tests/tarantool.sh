# For the test scripts: makes TARANTOOL, the Tarantool to run, a path that holds in any directory.

TARANTOOL=$(command -v "${TARANTOOL:-tarantool}") ||
  { echo "Tarantool was not found: install it, or set TARANTOOL to the program." >&2; exit 2; }
TARANTOOL=$(realpath -s "$TARANTOOL")
export TARANTOOL
