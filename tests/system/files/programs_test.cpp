// Real programs, and a guest that makes every file call, against their native runs.

#include <random>

#include "settings.h"

namespace twinvm::test {
namespace {

struct Job {
  std::string name;
  std::string script;
};

std::ostream& operator<<(std::ostream& stream, const Job& job) { return stream << job.name; }

const std::vector<Job>& jobs() {
  static const std::vector<Job> kJobs{
      {"transfers", "run \"$CALLS\" transfers"},
      {"descriptors", "run \"$CALLS\" descriptors"},
      {"names", "run \"$CALLS\" names"},
      {"self", "run \"$CALLS\" self < <(echo input)"},
      {"pipes", "run \"$CALLS\" pipes"},
      {"events", "run \"$CALLS\" events < <(sleep 0.2; echo input)"},
      {"gzip", "run gzip -n9 words && run gzip -c <tree/a/text"},
      {"xz", "run xz -1 -T1 words && cat tree/a/text | run xz -T1 | run xz -d"},
      {"zstd", "run zstd -q --single-thread --no-asyncio words"},
      {"sha256sum", "run sha256sum words - /dev/fd/3 <(echo piped) <words 3<words"},
      {"sort", "run sort --parallel=1 -S 64K -T . words"},
      {"sqlite3",
       R"(run sqlite3 data.db 'create table t(w)' '.import words t' 'create index i on t(w)' \
                       "delete from t where w < '5'" 'vacuum' 'select count(*), max(w) from t')"},
      {"lua", R"(run lua5.4 -e 'local f = io.open("out", "w+"); for l in io.lines("words") do
                   f:write(#l) end; f:seek("set", 9); print(f:read(9), os.rename("out", "new"))')"},
      {"python", R"(run python3 -BS -c 'if 1:
                   import hashlib, json, os
                   words = open("words").read().split()
                   with open("out.json", "w") as out: json.dump(words, out)
                   print(hashlib.sha256(open("out.json", "rb").read()).hexdigest())
                   print(sorted(os.listdir()))')"},
      {"perl", R"(run perl -i.old -pe 's/1/one/' words)"},
      {"awk", R"(run awk '{ print > ("part" length) } END { print NR }' words)"},
      {"tar", "tar cf - tree | run tar xf - -C tree/a && run tar c --sort=name tree/b | tar t"},
      {"cp", "run cp -a tree copy && run mv words tree/a && run rm -r tree/b"},
      {"find", "run find tree -printf '%p %y %m\\n' | sort && run ls -R tree"},
      {"grep", "run grep -rc 7 tree words | sort"},
  };
  return kJobs;
}

void furnish(const Scratch& scratch) {
  std::mt19937 random{1};  // Both runs need the same words.
  std::string words;
  for (int i = 0; i < 20'000; ++i) words += fmt::format("{}\n", random() >> random() % 16);
  scratch.write("words", words);
  std::filesystem::create_directories(scratch / "tree/a");
  std::filesystem::create_directories(scratch / "tree/b");
  scratch.write("tree/a/text", "7 lines\n");
  std::filesystem::create_hard_link(scratch / "tree/a/text", scratch / "tree/b/same");
  std::filesystem::create_symlink("../a/text", scratch / "tree/b/link");
}

class FilePrograms : public testing::TestWithParam<std::tuple<Job, std::string>> {};

TEST_P(FilePrograms, GiveTheNativeOutputAndFiles) {
  const Job& job = std::get<0>(GetParam());
  const std::string& setting = std::get<1>(GetParam());
  const auto run_in = [&](const Scratch& scratch, const std::string& how) {
    Command command = script(job.script, scratch, how);
    command.environment["CALLS"] = guest_program("file_calls");
    return run(command);
  };
  const Scratch native;
  const Scratch guest;
  furnish(native);
  furnish(guest);
  const auto before = files_in(guest);

  const Outcome expected = run_in(native, "native");
  ASSERT_EQ(expected.status, 0) << expected;
  EXPECT_TRUE(same_outcome(expected, run_in(guest, setting)));
  EXPECT_EQ(files_in(guest), setting == "overlay" ? before : files_in(native));
}

INSTANTIATE_TEST_SUITE_P(Each, FilePrograms,
                         testing::Combine(testing::ValuesIn(jobs()),
                                          testing::Values("performance", "reliable", "overlay")),
                         [](const auto& test) {
                           return std::get<0>(test.param).name + '_' + std::get<1>(test.param);
                         });

}  // namespace
}  // namespace twinvm::test
