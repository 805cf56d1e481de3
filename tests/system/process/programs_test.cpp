// The distribution's own programs, judged by their native runs.

#include "base/fd.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

std::string many_lines() {
  std::string text;
  for (unsigned i = 0; i < 40'000; ++i) text += std::to_string(i * 2'654'435'761U) + " line\n";
  return text;
}

using RealPrograms = InEachMode;
IN_EACH_MODE(RealPrograms);

TEST_P(RealPrograms, Filters) {
  const std::vector<Arguments> filters{{"gzip", "-9"},
                                       {"xz", "-3"},
                                       {"xz", "-1", "-T2", "--block-size=100000"},
                                       {"zstd", "--single-thread"},
                                       {"sha256sum"},
                                       {"sort", "-n"},
                                       {"awk", "{ sum += $1 } END { print sum }"},
                                       {"perl", "-ne", "print if /77/"}};
  for (const Arguments& filter : filters)
    expect_native({.arguments = filter, .input = many_lines()});
}

TEST_P(RealPrograms, Lua) {
  expect_native({.arguments = {"lua5.4", "-e",
                               "t = {} for i = 1, 3e5 do t[i] = tostring(i * 7 % 1000) end "
                               "table.sort(t) print(#table.concat(t), t[1000])"}});
}

TEST_P(RealPrograms, Python) {
  const std::string script = R"(
import asyncio, hashlib, json, mmap, threading
digests = {}
def work(n): digests[n] = hashlib.sha256(str(sum(range(n * 200000))).encode()).hexdigest()
threads = [threading.Thread(target=work, args=(n,)) for n in range(3)]
for thread in threads: thread.start()
for thread in threads: thread.join()
with open("data", "w") as file: json.dump(digests, file, sort_keys=True)
with open("data", "r+b") as file, mmap.mmap(file.fileno(), 0) as view: view[2:3] = b"z"
print(json.load(open("data")), asyncio.run(asyncio.to_thread(pow, 2, 100)))
)";
  expect_native({.arguments = {"/usr/bin/python3", "-c", script}, .directory = scratch.path()});
}

TEST_P(RealPrograms, Sqlite) {
  const std::string changes = R"(
    pragma mmap_size = 10000000;
    create table t as select value as n, hex(value * value) as s from generate_series(1, 5000);
    create index i on t(s);
    update t set s = 'x' where n % 3 = 0;
    delete from t where n % 7 = 0;
    select count(distinct s) from t;
    vacuum;
    pragma integrity_check;
  )";
  for (const std::string journal : {"delete", "wal"}) {
    const std::string input = ("pragma journal_mode = " + journal + ";\n").append(changes);
    const std::string native = scratch / (journal + "-native");
    const std::string guest = scratch / journal;
    const Outcome expected = run({.arguments = {"sqlite3", native}, .input = input});
    EXPECT_TRUE(expected.out.ends_with("ok\n")) << expected;
    EXPECT_EQ(exec({.arguments = {"sqlite3", guest}, .input = input}), expected);
    EXPECT_TRUE(read_file(guest) == read_file(native)) << journal;
  }
}

}  // namespace
}  // namespace twinvm::test
