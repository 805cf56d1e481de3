# shellcheck shell=bash disable=SC2154
# What the engine's own steps cost.

bench_startup() {
  local way ways
  printf '\nStart-up of /bin/true\n'
  ways_in performance reliable
  repeats=$((7 * repeats)) interleave "${ways[@]}" -- /bin/true
  for way in native "${ways[@]}"; do
    printf '%-34s %6.1f ms %5s\n' "$way" "$(median "$work/$way.times")e3" "$(spread "$work/$way.times")"
  done
}

bench_exit() {
  local way ways calls
  ways_in reliable
  for calls in 10000 1000000; do
    printf '\nOne system call that is an exit, of %d, with start-up\n' $calls
    interleave "${ways[@]}" -- "$work/calls" $calls
    for way in native "${ways[@]}"; do
      printf '%-34s %6.1f us %5s\n' "$way" \
        "$(median "$work/$way.times" | awk -v calls=$calls '{ print $1 * 1e6 / calls }')" \
        "$(spread "$work/$way.times")"
    done
  done
}

bench_recovery() {
  local host i
  printf '\nRecovery with 16 MiB dirty, from detection to the start of the replay\n'
  for host in "${hosts[@]}"; do
    for ((i = 0; i < repeats; i++)); do
      "$twinvm" exec --host "$host" --inject reg=rip,bit=40,at=400ms --report "$work/report" -- \
        "$work/stencil" 16 200 >/dev/null
      field recovery_ms median
    done >"$work/values"
    printf '%-8s %5.1f ms %5s\n' "$host" "$(median "$work/values")" "$(spread "$work/values")"
  done
}

# The seed is new in each run.
bench_faults() {
  # shellcheck disable=SC2034
  local columns=("reliable --fault-rate 10")
  heading "Ten faults a second"
  input 60
  compare "gzip -9" gzip -9
  compare "stencil, 1 MiB" "$work/stencil" 1 16000
}

memory_in_use() { awk '/^(AnonPages|Shmem):/ { sum += $2 } END { print sum }' /proc/meminfo; }

# peak WAY COMMAND... adds to a list how far the host's use of memory has risen. No process's own
# figure would do, as the replicas' RAM is in files.
peak() {
  local way=$1 before most=0 now job
  shift
  before=$(memory_in_use)
  "$@" >/dev/null &
  job=$!
  while kill -0 $job 2>/dev/null; do
    now=$(($(memory_in_use) - before))
    most=$((now > most ? now : most))
    sleep 0.02
  done
  wait $job
  echo $most >>"$work/$way.times"
}

bench_peak() {
  local host i job=("$work/stencil" 512 6)
  printf '\nPeak memory for 512 MiB that keep changing, and with a checkpoint every 300 ms\n'
  for host in "${hosts[@]}"; do
    rm -f "$work"/*.times
    for ((i = 0; i < repeats; i++)); do
      peak native "${job[@]}"
      peak default "$twinvm" exec --host "$host" -- "${job[@]}"
      peak often "$twinvm" exec --host "$host" --interval 300ms -- "${job[@]}"
    done
    printf '%-8s %s %s\n' "$host" "$(figure default)" "$(figure often)"
  done
}

bench_scrub() {
  local off="--scrub-rate 0" on="--scrub-rate 16M"
  interleave "$off" "$on" -- "$work/stencil" 1 12000 128
  printf '\nThe default patrol over 128 MiB, against the time without: %s\n' "$(figure "$on" "$off")"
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
