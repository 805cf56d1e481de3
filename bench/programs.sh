# shellcheck shell=bash disable=SC2154
# Real programs, beside the native run and beside two native copies.

heading() { printf '\n%-18s %13s %12s %12s %12s\n' "$1" native 'two copies' performance reliable; }

# compare NAME COMMAND...
compare() {
  local name=$1 way
  shift
  interleave twice performance reliable -- "$@"
  printf '%-18s %6.2f s %5s' "$name" "$(median "$work/native.times")" "$(spread native)"
  for way in twice performance reliable; do printf ' %6sx %5s' "$(ratio $way)" "$(spread $way)"; done
  echo
}

bench_compute() {
  heading "Compute-bound"
  {
    input 60
    compare "gzip -9" gzip -9
    input 10
    compare "xz -3" xz -3 -T1
    compare "Lua loop" lua5.4 -e 'local x = 1 for i = 1, 7e8 do x = (x * 31 + i) & 0xffffff end print(x)'
    compare "Python loop" /usr/bin/python3 -c 'x = 1
for i in range(50_000_000): x = (x * 31 + i) % 1000003
print(x)'
    compare "sparse solver" "$work/sparse_solver" 500 2500
  } | awk '{ print; fflush(); for (i = 1; i <= 3; i++) sum[i] += log($(NF - 7 + 2 * i)) }
    END { printf "%-32s", "geometric mean"
      for (i = 1; i <= 3; i++) printf " %6.2fx     ", exp(sum[i] / NR); print "" }'
}

bench_memory() {
  heading "Memory-heavy"
  input 60
  compare "sort" env LC_ALL=C sort --parallel=1 -S 1G
  compare "stencil, 1 GiB" "$work/stencil" 1024 10
}

bench_calls() {
  heading "System-call-heavy"
  input 100
  compare "busybox sha256sum" busybox sha256sum
  # An unnamed database is a temporary file. Its small cache makes every insert read and write.
  seq 40000 | awk 'BEGIN { print "pragma cache_size = 10; create table t(a primary key, b);" }
    { printf "insert into t values(%d, hex(zeroblob(40)));\n", $1 * 7919 % 1000003 }
    END { print "select count(*), sum(a) from t;" }' >"$work/input"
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
