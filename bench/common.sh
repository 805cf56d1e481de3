# shellcheck shell=bash
# What the benchmarks share. They work in $work, and repeat everything $REPEATS times.

# shellcheck source=scripts/setup.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../scripts/setup.sh"

repeats=${REPEATS:-5}
install_packages build test bench
# shellcheck disable=SC2119
configure
compile twinvm >/dev/null
twinvm=$(realpath "$build/twinvm")
# Not in /tmp, which may be memory.
work=$(realpath "$(mktemp -d -p "$build")")
trap 'rm -rf "$work"' EXIT
for source in bench/*.c; do cc -O2 -pthread -o "$work/$(basename "$source" .c)" "$source"; done
: >"$work/input"

median() { sort -g "$1" | awk '{ value[NR] = $1 } END { print value[int((NR + 1) / 2)] }'; }

# field NAME [KEY] prints a number from the last report, or a member of an object there.
field() {
  tr -d ' \n' <"$work/report" | sed -E "s/.*\"$1\":${2:+\\{[^\}]*\"$2\":}([-0-9.e]+).*/\1\n/"
}

# input MEGABYTES makes text that is the same on every host.
input() {
  awk -v size="$(($1 * 1000000))" 'BEGIN {
    for (x = 1; size > 0; size -= length(word) + 1) {
      x = x * 16807 % 2147483647
      word = sprintf("%x", (x % (x % 4999 + 1)) ^ 2 * 79)
      printf "%s%s", word, x % 9 ? " " : "\n"
    }
  }' >"$work/input"
}

# Two native copies and cmp, which is what people do without TwinVM.
twice() {
  "$@" <"$work/input" >"$work/second" &
  "$@" >"$work/first"
  wait $!
  cmp "$work/first" "$work/second" && cat "$work/first"
}

# timed WAY COMMAND... adds the wall time to a list, and insists on the native output. A way is
# native, twice, a mode, or options of `twinvm exec`.
timed() {
  local way=$1 options start
  shift
  read -ra options <<<"$way"
  case $way in
    native) ;;
    twice) set -- twice "$@" ;;
    -*) set -- "$twinvm" exec "${options[@]}" --report "$work/report" -- "$@" ;;
    *) set -- "$twinvm" exec --mode "$way" --report "$work/report" -- "$@" ;;
  esac
  start=$EPOCHREALTIME
  "$@" <"$work/input" >"$work/$way.out"
  awk -v from="$start" -v to="$EPOCHREALTIME" 'BEGIN { print to - from }' >>"$work/$way.times"
  cmp -s "$work/native.out" "$work/$way.out" || die "$* gave a wrong output"
}

# interleave WAY... -- COMMAND... runs the command natively and in each way, in turn.
interleave() {
  local ways=(native) way i
  while [[ $1 != -- ]]; do ways+=("$1") && shift; done
  shift
  rm -f "$work"/*.times
  for ((i = 0; i < repeats; i++)); do
    for way in "${ways[@]}"; do timed "$way" "$@"; done
  done
}

# ratios WAY [BASE] prints each round's ratio. The base is the native run by default.
ratios() { paste "$work/$1.times" "$work/${2:-native}.times" | awk '{ print $1 / $2 }'; }

ratio() { printf %.2f "$(median <(ratios "$@"))"; }

# spread FILE prints half the range of its values, as a percentage of their median.
spread() {
  sort -g "$1" |
    awk '{ value[NR] = $1 } END { printf "±%.0f%%", 50 * (value[NR] - value[1]) / value[int((NR + 1) / 2)] }'
}

# figure WAY [BASE] prints the median ratio and its spread.
figure() { printf '%6sx %5s' "$(ratio "$@")" "$(spread <(ratios "$@"))"; }

# The back ends to measure: $HOSTS, or else all that this host has.
read -ra hosts <<<"${HOSTS:-direct $("$twinvm" doctor --can programs 2>/dev/null && echo native)}"

# ways_in MODE... sets $ways to each of them on each back end.
ways_in() {
  local host mode
  ways=()
  for host in "${hosts[@]}"; do
    for mode; do ways+=("--host $host --mode $mode"); done
  done
}
