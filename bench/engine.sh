# shellcheck shell=bash disable=SC2154
# What the engine's own steps cost.

# Sets $ways to each mode on each back end that this host has.
on_each_back_end() {
  local host hosts=(direct)
  if "$twinvm" doctor --can programs; then hosts+=(native); fi
  ways=()
  for host in "${hosts[@]}"; do ways+=("--host $host --mode "{performance,reliable}); done
}

bench_startup() {
  local way ways
  printf '\nStart-up of /bin/true\n'
  on_each_back_end
  repeats=$((7 * repeats)) interleave "${ways[@]}" -- /bin/true
  for way in native "${ways[@]}"; do
    printf '%-34s %6.1f ms %5s\n' "$way" "$(median "$work/$way.times")e3" "$(spread "$way")"
  done
}

bench_exit() {
  local way ways calls=500000
  printf '\nOne system call, of %d\n' $calls
  on_each_back_end
  interleave "${ways[@]}" -- "$work/calls" $calls
  for way in native "${ways[@]}"; do
    printf '%-34s %6.1f us %5s\n' "$way" \
      "$(median "$work/$way.times" | awk -v calls=$calls '{ print $1 * 1e6 / calls }')" "$(spread "$way")"
  done
}

bench_recovery() {
  interleave "--fault-rate 3 --seed 1" -- "$work/stencil" 16 600
  printf '\nRecovery with 16 MiB dirty: %.1f ms median, %.1f ms at most, of %d\n' \
    "$(field recovery_ms median)" "$(field recovery_ms max)" "$(field rollbacks)"
}

# Once the idle memory has been filled and has lost its log bits, the cost is read from outside.
bench_scale() {
  local idle guest
  printf '\nThe leader'\''s stop at a checkpoint of 16 MiB, with its wait for the follower\n'
  for idle in 112 1264; do
    "$twinvm" exec --qmp "$work/qmp" -- "$work/stencil" 16 1000000 $idle &
    guest=$!
    sleep $((3 + idle / 100))
    for _ in 1 2; do
      "$twinvm" ctl "$work/qmp" status >"$work/report"
      field overhead_seconds && field checkpoints && sleep 3
    done | xargs | awk -v ram=$((idle + 16)) \
      '{ printf "%5d MiB in use %8.2f ms\n", ram, ($3 - $1) / ($4 - $2) * 1000 }'
    "$twinvm" ctl "$work/qmp" quit >/dev/null
    wait $guest
  done
}

bench_scrub() {
  local off="--scrub-rate 0" on="--scrub-rate 16M"
  interleave "$off" "$on" -- "$work/stencil" 1 25000 128
  printf '\nThe default patrol, over 128 MiB: %sx %s of the time without\n' "$(ratio "$on" "$off")" \
    "$(spread "$on")"
}

bench_auto() {
  local rate interval ways job=("$work/stencil" 1 12000)
  printf '\nTime against that with no faults at the default interval\n%-18s' 'faults a second'
  printf '%8s' 5ms 10ms 20ms 50ms 100ms auto
  for rate in 1 10 40; do
    ways=()
    for interval in 5ms 10ms 20ms 50ms 100ms auto; do
      ways+=("--interval $interval --fault-rate $rate")
    done
    interleave reliable "${ways[@]}" -- "${job[@]}"
    printf '\n%-18s' $rate
    for interval in "${ways[@]}"; do printf '%7sx' "$(ratio "$interval" reliable)"; done
  done
  echo
}

bench_plots() {
  local size interval rate ways
  for size in 1 8 64; do
    interleave "--interval "{10,30,100,300}ms -- "$work/stencil" $size $((5000 / size))
    for interval in 10 30 100 300; do echo "$interval $(ratio "--interval ${interval}ms")"; done \
      >"$work/dirty-$size"
  done
  ways=("--interval "{20ms,auto}" --fault-rate "{0,10,20,40})
  interleave "${ways[@]}" -- "$work/stencil" 1 8000
  for interval in 20ms auto; do
    for rate in 0 10 20 40; do echo "$rate $(ratio "--interval $interval --fault-rate $rate")"; done \
      >"$work/faults-$interval"
  done
  (cd "$work" && gnuplot) <bench/plots.gnuplot >"$build/overhead.svg"
  printf '\nThe plots are in %s\n' "$build/overhead.svg"
}
