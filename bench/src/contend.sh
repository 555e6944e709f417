# What the benchmarks of a group share: three processes, beside a three-member etcd.
library=$(realpath "${LIBRARY_DIR:-target/release}")

build_peer() {
  GO111MODULE=off GOPATH=/usr/share/gocode go build -o "target/bench-$1" bench/src/{"$1",measure}.go ||
    { echo "$0 needs its peers: run tests/install-tools benchmarks"; exit 1; }
}

# build C_PROGRAM...
build() {
  build_peer etcd
  for name; do
    cc -O2 -Iinclude bench/src/$name.c "$library/libswimring.a" -pthread -lm -ldl -o target/bench-$name
  done
}

export LUA_PATH="$PWD/lua/?.lua;$PWD/lua/?/init.lua;;" LUA_CPATH="$library/?.so;;"
memory=$(mktemp -d -p /dev/shm) scratch=$(mktemp -d -p target)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$memory" "$scratch"' EXIT

# run_etcd DATA_DIR WORK
run_etcd() {
  local n peers=1=http://127.0.0.1:2380,2=http://127.0.0.2:2380,3=http://127.0.0.3:2380
  for n in 1 2 3; do
    etcd --name $n --data-dir "$1/etcd-$n" --initial-cluster $peers \
      --{listen,initial-advertise}-peer-urls=http://127.0.0.$n:2380 \
      --{listen,advertise}-client-urls=http://127.0.0.$n:2379 2>/dev/null &
  done
  target/bench-etcd "$2" >"$scratch/etcd.out"
  stop_servers
}

stop_servers() {
  local pids=$(jobs -p)
  disown -a
  kill -KILL $pids
}

# contend HOST COMMAND...: runs so many `members` (3), with their records under `state` (on the disk).
contend() {
  local n pid pids=() start=$((EPOCHSECONDS + 3))
  for n in $(seq "${members:-3}"); do
    "${@:2}" $n "${state:-$scratch}/$1" $start >"$scratch/$1.$n.out" 2>"$scratch/log.$n" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait $pid || { cat "$scratch"/log.*; exit 1; }; done
}

# figures HOST PHASE: the joint rate, and the waits' median and 99th percentile.
figures() {
  grep -h "^$2 " "$scratch/$1".*out | sort -k3n | awk '
    $2 == "rate" { rate += $3 }
    $2 == "wait" { waits[n++] = $3 }
    END { printf "%.0f %s %s\n", rate, n ? waits[int(n / 2)] : "-", n ? waits[int(n * 0.99)] : "-" }'
}
