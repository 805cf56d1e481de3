# shellcheck shell=bash disable=SC2154
# QEMU as a peer: its record mode for a program, and its KVM mode for a kernel.

qemu=(qemu-system-x86_64 -m 256 -nodefaults -display none -serial stdio -no-reboot
  -kernel "$work/image/vmlinuz" -initrd "$work/image/initrd")

# The time between two lines on the guest's console, so that its boot does not count.
time_qemu_record() {
  local line start
  "${qemu[@]}" -icount "shift=auto,rr=record,rrfile=$work/recording" -append 'console=ttyS0 quiet' \
    </dev/null | while read -r line; do
    [[ $line != begin* ]] || start=$EPOCHREALTIME
    [[ $line != end* ]] || awk -v from="$start" -v to="$EPOCHREALTIME" 'BEGIN { print to - from }'
  done >>"$work/record.times"
}

# beside_record NAME COMMAND... The command's input is a file in QEMU too.
beside_record() {
  local name=$1 i
  shift
  mkdir -p "$work/files"
  cp "$work/input" "$work/files/input"
  echo "echo begin; $(command -v "$1") $(printf "'%s' " "${@:2}") </input >/output && echo end" >"$work/job"
  images/small --kernel cloud --program "$1" --files "$work/files" --job "$work/job" "$work/image"
  rm -f "$work"/*.times
  for ((i = 0; i < repeats; i++)); do
    timed native "$@"
    timed reliable "$@"
    time_qemu_record
  done
  (($(wc -l <"$work/record.times") == repeats)) || die "$name failed under QEMU"
  printf '%-18s %s %s\n' "$name" "$(figure reliable)" "$(figure record)"
}

bench_record() {
  printf '\n%-18s %13s %13s\n' "Beside QEMU" reliable "QEMU record"
  input 19
  beside_record "gzip -9" gzip -9
  inserts
  beside_record "sqlite3 inserts" sqlite3 ''
}

# All on one host, which is the nested one if this KVM cannot run kernels.
bench_boot() {
  local i way options host=() boot=("$twinvm" boot --memory 256M --append job=true
    --kernel "$work/image/vmlinuz" --initrd "$work/image/initrd")
  images/small --kernel cloud "$work/image"
  "$twinvm" doctor --can kernels 2>/dev/null || host=("$twinvm" nested --)
  rm -f "$work"/*.times
  for ((i = 0; i < repeats; i++)); do
    for way in qemu performance reliable; do
      options=("${boot[@]}" --mode "$way" --count-exits)
      [[ $way != qemu ]] || options=("${qemu[@]}" -accel kvm -append 'console=ttyS0 quiet job=true')
      # shellcheck disable=SC2016
      "${host[@]}" bash -c 'TIMEFORMAT=%R; time "$@" >"$0" 2>&1' "$work/console" "${options[@]}" \
        </dev/null 2>>"$work/$way.times"
      grep -q 'job ended with status 0' "$work/console" || die "$way did not boot"
      sed -n 's/^twinvm: \([0-9]*\) exits.*/\1/p' "$work/console" >>"$work/$way-exits.times"
    done
  done
  printf '\nBoot to power-off: QEMU with KVM %.1f s %s, performance %s, reliable %s\n' \
    "$(median "$work/qemu.times")" "$(spread "$work/qemu.times")" "$(figure performance qemu)" \
    "$(figure reliable qemu)"
  printf 'Exits: performance %.0f, reliable %.0f %s\n' "$(median "$work/performance-exits.times")" \
    "$(median "$work/reliable-exits.times")" "$(spread "$work/reliable-exits.times")"
}
