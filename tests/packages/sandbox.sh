#!/bin/bash
# Usage: sandbox.sh PROGRAM UNIT, through tests/isolated.
# Traces a voter from its start through a reload to its stop, with no capabilities. Its system calls
# and socket families must be among those that the unit allows, and it must write only to its state_dir.
set -euo pipefail
swimring=$1 unit=$2
cd "$(mktemp -d -p .)"

setting() { sed -n "s/^$1=//p" "$unit"; }

# Prints the system calls of these sets, which may name other sets.
expand() {
  for name; do
    if [[ $name == @* ]]; then
      expand $(systemd-analyze syscall-filter "$name" | sed -n 's/^  *\([@a-z_]\)/\1/p')
    else
      echo "$name"
    fi
  done
}

"$swimring" keygen key
NOTIFY_SOCKET=$PWD/notify setpriv --bounding-set=-all --no-new-privs strace -f -qq -o trace \
  "$swimring" agent --name a --bind lo --join localhost --key-file key --voters a --state-dir state \
  --metrics 9301 --handler 'echo "agent $PPID"' >log &
until grep '^agent' log; do sleep 0.05; done
agent=$(sed -n 's/^agent //p' log)
"$swimring" ticket --key-file key --timeout 30
curl -fsS --noproxy '*' 127.0.0.1:9301/ready
kill -HUP "$agent"
until grep ' reload ' log; do sleep 0.05; done
kill "$agent"
wait $!

# Fails on a line of standard input that is not in the file, and on no input.
is_within() { sort -u >used && test -s used && ! grep -vxFf "$1" used; }
grep -oP '^\d+ +\K\w+(?=\()' trace | is_within <(expand $(setting SystemCallFilter))
grep -oP ' socket\(\KAF_\w+' trace | is_within <(setting RestrictAddressFamilies | tr ' ' '\n')
grep -oP 'open\w*\([^"]*"\K[^"]*(?=", O_(WRONLY|RDWR))' trace | xargs realpath -m | xargs dirname |
  is_within <(realpath state)
