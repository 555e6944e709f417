#!/bin/bash
# The main job, for the program at $1: agents form an encrypted cluster, trade payloads, elect a
# leader, give out a lock and a ticket, share a message and a setting, and notice a death.
# It takes fixed ports, so run it through tests/isolated.
set -euo pipefail
swimring=$1
cd "$(mktemp -d -p .)"
trap 'kill $(jobs -rp)' EXIT
SWIMRING_KEY=$("$swimring" keygen)
export SWIMRING_KEY

for number in 1 2 3; do
  "$swimring" agent --name "node$number" --tag "color=shade$number" --bind "330$number" \
    --join 127.0.0.1:3301 --heartbeat-rate 0.1 --voters node1,node2,node3 --lease 5 --points \
    --state-dir "state$number" >"agent$number.log" &
done
victim=$!

has_every_payload() { [[ $("$swimring" members --json "$1" | grep -o 'shade.' | wc -l) == 3 ]]; }

for port in 3301 3302 3303; do
  until has_every_payload "127.0.0.1:$port"; do sleep 0.1; done
done
"$swimring" leader --timeout 60 | grep '^node'
test "$("$swimring" ticket --timeout 60)" = 0
test "$("$swimring" lock job --timeout 60 -- printenv SWIMRING_FENCE)" = 1
"$swimring" status --timeout 60
"$swimring" publish news hello --timeout 60
test "$("$swimring" subscribe news --from 1 --count 1 --timeout 60)" = hello
"$swimring" put color red --timeout 60
test "$("$swimring" get color --timeout 60)" = red
"$swimring" owner key --timeout 60 | grep '^node'
if SWIMRING_KEY=$("$swimring" keygen) "$swimring" members 127.0.0.1:3301 --timeout 1; then
  echo 'a wrong key was let in'
  exit 1
fi
kill -KILL $victim
until grep 'fail  *node3' agent1.log; do sleep 0.1; done
