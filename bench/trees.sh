# shellcheck shell=bash disable=SC2154
# Trees of processes: starting programs, a build, crowds, and a server.

bench_spawn() {
  heading "Starting programs"
  : >"$work/input"
  compare "500 programs" "$work/crowd" spawns 500
}

# Builds libiberty. Natively it has one core, as each replica has.
bench_build() {
  local way ways i make=(sh -c 'make -s mostlyclean && make -s -j4 >/dev/null 2>&1 && md5sum ./*.o')
  mkdir "$work/binutils"
  tar xf /usr/src/binutils/binutils-*.tar.xz -C "$work/binutils" --strip-components=1 --wildcards \
    --no-wildcards-match-slash '*/'{libiberty,include,'config*','*-sh',move-if-change,mkinstalldirs}
  pushd "$work/binutils/libiberty" >/dev/null || return
  ./configure &>/dev/null
  ways_in performance reliable
  rm -f "$work"/*.times
  for ((i = 0; i < repeats; i++)); do
    timed native taskset -c 0 "${make[@]}"
    for way in "${ways[@]}"; do timed "$way" "${make[@]}"; done
  done
  popd >/dev/null || return
  printf '\nmake -j4: %.1f s %s on one core\n' "$(median "$work/native.times")" "$(spread "$work/native.times")"
  for way in "${ways[@]}"; do printf '%-34s %s\n' "$way" "$(figure "$way")"; done
}

# crowd KIND COUNT compares that many with a third as many, so 3 is in proportion.
crowd() {
  local count i
  rm -f "$work"/*.times
  for ((i = 0; i < repeats; i++)); do
    for count in $(($2 / 3)) "$2"; do
      /usr/bin/time -f '%e %M' -o "$work/cost" \
        "$twinvm" exec --memory 20G -- "$work/crowd" "$1" "$count"
      cut -d' ' -f1 "$work/cost" >>"$work/time$count.times"
      cut -d' ' -f2 "$work/cost" >>"$work/memory$count.times"
    done
  done
  printf '%6d %-12s %6.2f s %6sx %6d MiB %6sx\n' "$2" "$1" \
    "$(median "$work/time$2.times")" "$(ratio "time$2" "time$(($2 / 3))")" \
    $(($(median "$work/memory$2.times") / 1024)) "$(ratio "memory$2" "memory$(($2 / 3))")"
}

bench_crowds() {
  printf '\nCrowds in reliable mode: time and peak memory, each over that of a third as many\n'
  crowd processes 1000
  crowd threads 3000
  crowd connections 10000
}

# latency WAY adds to its list the mean microseconds of a SET, from one client outside the guest.
latency() {
  local port=$((20000 + RANDOM % 10000)) prefix=() server
  [[ $1 == native ]] || prefix=("$twinvm" exec --mode "$1" --)
  "${prefix[@]}" redis-server --bind 127.0.0.1 --port $port --save '' >/dev/null &
  server=$!
  until redis-cli -p $port ping &>/dev/null; do kill -0 $server && sleep 0.05; done
  redis-benchmark -p $port -c 1 -n 5000 -t set --csv |
    awk -F'"' '$2 == "SET" { print 1e6 / $4 }' >>"$work/$1.times"
  kill $server
  wait $server
}

bench_redis() {
  local way i
  rm -f "$work"/*.times
  for ((i = 0; i < repeats; i++)); do
    for way in native performance reliable; do latency $way; done
  done
  printf '\nA request to redis\n'
  for way in native performance reliable; do
    printf '%-12s %6.0f µs %5s %6sx\n' $way "$(median "$work/$way.times")" "$(spread "$work/$way.times")" \
      "$(ratio $way)"
  done
}
