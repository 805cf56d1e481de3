# shellcheck shell=bash disable=SC2154
# Real programs, beside the native run and beside two native copies.

# The columns beside the native run: $WAYS, or else all.
read -ra columns <<<"${WAYS:-twice performance reliable}"

# Sets $ways to those, with each mode on each back end.
ways_of_columns() {
  local column modes=()
  for column in "${columns[@]}"; do [[ $column == twice ]] || modes+=("$column"); done
  ways_in "${modes[@]}"
  [[ ${columns[0]} != twice ]] || ways=(twice "${ways[@]}")
}

heading() {
  local way ways
  ways_of_columns
  printf '\n%-18s %14s' "$1" native
  for way in "${ways[@]}"; do
    printf ' %13.13s' "$(sed 's/--host //; s/--mode //; s/native/KVM/; s/twice/two copies/' <<<"$way")"
  done
  echo
}

# compare NAME COMMAND...
compare() {
  local name=$1 way ways
  shift
  ways_of_columns
  interleave "${ways[@]}" -- "$@"
  printf '%-18s %6.2f s %6s' "$name" "$(median "$work/native.times")" "$(spread "$work/native.times")"
  for way in "${ways[@]}"; do printf ' %s' "$(figure "$way")"; done
  echo
}

bench_memory() {
  heading "Memory-heavy"
  input 60
  compare "sort" env LC_ALL=C sort --parallel=1 -S 1G
  compare "stencil, 100 MiB" "$work/stencil" 100 100
  compare "stencil, 1 GiB" "$work/stencil" 1024 10
}

# An unnamed database is a temporary file. Its small cache makes every insert read and write.
inserts() {
  seq 40000 | awk 'BEGIN { print "pragma cache_size = 10; create table t(a primary key, b);" }
    { printf "insert into t values(%d, hex(zeroblob(40)));\n", $1 * 7919 % 1000003 }
    END { print "select count(*), sum(a) from t;" }' >"$work/input"
}

bench_calls() {
  heading "System-call-heavy"
  input 100
  compare "busybox sha256sum" busybox sha256sum
  compare "clock loop" "$work/clock_loop" 200000
  inserts
  compare "sqlite3 inserts" sqlite3 ''
}

bench_threads() {
  heading "Threaded"
  : >"$work/input"
  compare "two threads" "$work/threads" 20000
  input 24
  compare "zstd -9 -T2" zstd -9 -T2
}

# Switches a two-thread guest that has touched 1 GiB, and samples its speed after each switch.
bench_switch() {
  local mode rate
  printf '\nSwitching with 1 GiB touched: rounds a second in the half second after each switch\n'
  coproc guest {
    "$twinvm" exec --mode performance --qmp "$work/qmp" --report "$work/report" -- \
      "$work/threads" 1000000000 1024
  }
  local to=${guest[1]} from=${guest[0]}
  sample() { echo >&"$to" && read -r rate <&"$from"; }
  sample
  for ((i = 0; i < repeats; i++)); do
    for mode in reliable performance; do
      "$twinvm" ctl "$work/qmp" mode "$mode" >/dev/null
      sample && sleep 0.5 && sample
      printf '%-16s %10s\n' "$mode" "$rate"
    done
  done
  exec {to}>&-
  wait
  printf 'pause: %.1f ms median, %.1f ms at most\n' "$(field switch_pause_ms median)" \
    "$(field switch_pause_ms max)"
}
