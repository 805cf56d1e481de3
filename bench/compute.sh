# shellcheck shell=bash disable=SC2154
# Programs that mostly compute. Each takes about SCALE seconds on a processor of 3 GHz.

# c_source COUNT makes so many functions for a compiler to work on.
c_source() {
  seq "$1" | awk '{ printf "long f%d(long* a, long n) { long s = %d; for (long i = 0; i < n; ++i)", $1, $1
    printf " { switch (a[i] %% 5) { case 0: s += a[i] * %d; break; case 1: s ^= a[n - i] >> 3; break;", $1
    print " default: for (long j = 0; j < i; ++j) a[j] += s / (j + 3); } } return s; }" }' >"$work/input"
}

# compute_set SCALE
compute_set() {
  local scale=$1
  input $((19 * scale))
  compare "gzip -9" gzip -9
  input $((scale == 1 ? 4 : 24))
  compare "xz -3" xz -3 -T1
  input $((14 * scale))
  # shellcheck disable=SC2016
  compare "Perl patterns" perl -ne '$seen{lc $1}++ while /([0-9a-f]{2,})[1-9]\b/g;
    END { print scalar(keys %seen), "\n" }'
  c_source $((130 * scale))
  compare "C compiler" "$(cc -print-prog-name=cc1)" -quiet -O2 -o -
  seq $((6 * scale)) | sed 's/.*/scale = 1000; a(1 \/ &)/' >"$work/input"
  compare "bc" bc -l
  : >"$work/input"
  compare "Lua loop" lua5.4 -e "local x = 1 for i = 1, ${scale}e8 do x = (x * 31 + i) & 0xffffff end print(x)"
  compare "Python objects" /usr/bin/python3 -c "table = {}
for i in range($scale * 2_600_000): table[str(i * 7919 % 100_003)] = [i, i * i]
print(sum(pair[1] for pair in table.values()))"
  compare "SQL query" sqlite3 :memory: "with recursive n(i) as (select 1 union all select i + 1 from n
    where i < $scale * 1400000) select sum(length(printf('%x', i * i))), count(distinct i % 999) from n"
  compare "PBKDF2" openssl kdf -keylen 32 -kdfopt digest:SHA512 -kdfopt pass:a -kdfopt salt:b \
    -kdfopt iter:$((scale * 1500000)) PBKDF2
  compare "sparse solver" "$work/sparse_solver" 500 $((550 * scale))
}

# Passes a table on, and adds a row for the ratios in each column.
with_geometric_mean() {
  awk '{ print; fflush(); column = 0
      for (i = 1; i <= NF; i++) if ($i ~ /^[0-9.]+x$/) sum[++column] += log($i) }
    END { printf "%-33s", "geometric mean"
      for (i = 1; i <= column; i++) printf " %6.2fx      ", exp(sum[i] / NR); print "" }'
}

bench_compute() {
  heading "Compute, 1 s"
  compute_set 1 | with_geometric_mean
}

bench_long() {
  heading "Compute, 10 s"
  compute_set 10 | with_geometric_mean
}
