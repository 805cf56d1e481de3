// What a campaign must not leak, choke on or get silently wrong.

#include <filesystem>

#include "system/campaign/campaign.h"

namespace twinvm::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class CampaignSafety : public CampaignTest {
 protected:
  static Command with_no_umask(Command command) {
    command.arguments.insert(command.arguments.begin(), {"sh", "-c", "umask 0; exec \"$@\"", "sh"});
    return command;
  }

  bool is_private(const std::string& name) const {
    const fs::perms others = fs::perms::group_all | fs::perms::others_all;
    return (fs::status(scratch_ / name).permissions() & others) == fs::perms::none;
  }
};

TEST_F(CampaignSafety, ItsFilesAreForTheirOwnerOnly) {
  ASSERT_TRUE(
      succeeds(with_no_umask(on_known_answers("--db db --mode performance --experiments 2"))));
  ASSERT_TRUE(succeeds(with_no_umask(campaign("merge --db all db"))));
  ASSERT_TRUE(succeeds(with_no_umask(campaign("report --db db --html html --csv csv"))));
  for (const char* name : {"db", "all", "html", "csv"}) EXPECT_TRUE(is_private(name)) << name;

  fs::permissions(scratch_ / "db", fs::perms{0644});
  fs::permissions(scratch_ / "all", fs::perms{0660});
  ASSERT_TRUE(succeeds(campaign("run --db db --record-only")));
  ASSERT_TRUE(succeeds(campaign("merge --db all db")));
  EXPECT_TRUE(is_private("db"));
  EXPECT_EQ(fs::status(scratch_ / "all").permissions(), fs::perms{0660});
}

TEST_F(CampaignSafety, AnOutsizedFileGetsAShortMessage) {
  const auto repeated = [](std::string_view part, int times) {
    std::string text;
    while (times-- > 0) text += part;
    return text;
  };
  std::string targets;
  for (int i = 0; i < 50'000; ++i) targets += "symbol:s" + std::to_string(i) + ",";
  const std::string huge = repeated("é", 450'000);
  const std::vector<std::pair<std::string, std::string>> files{
      {repeated("a.", 100'000) + "a = 1", "plan.toml:1: "},
      {"\n[" + repeated("a.", 100'000) + "a]", "plan.toml:2: "},
      {repeated("a.", 4000) + "a = 1", "unknown section 'a'"},
      {"target = " + repeated("[", 100'000), "plan.toml:1: "},
      {"mode = '" + huge + "'", "is not a mode"},
      {"'" + huge + "' = 1", "unknown key"},
      {"command = 'true'\ndb = '" + huge + "'", "too long"},
      {"target = '" + targets + "ip'", "1000 items at most"},
      {"db = \"a\\u0000b\"", "plan.toml:1: db: "},
      {repeated("#\n", 600'000), "1 MiB at most"}};
  for (const auto& [text, message] : files) {
    scratch_.write("plan.toml", text);
    const Outcome outcome = run(campaign("run plan.toml"));
    EXPECT_EQ(outcome.status, 125) << message;
    ASSERT_LT(outcome.err.size(), 1100) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(CampaignSafety, KeywordsHaveOneSpelling) {
  scratch_.write("C.TOML",
                 "db = 'db'\nmode = 'Performance'\nhost = 'AUTO'\nfault = 'Burst:2'\n"
                 "replica = 'Either'\ntarget = ['IP', 'Region:Stack', 'SYMBOL:accumulator']\n"
                 "experiments = 3\npoints = 100\ncommand = '" +
                     guest_program("known_answers") + "'");
  ASSERT_TRUE(succeeds(campaign("run C.TOML")));
  EXPECT_EQ(sql("db", "SELECT target FROM experiments ORDER BY id"),
            "ip\nregion:stack\nsymbol:accumulator\n");
  EXPECT_TRUE(succeeds(campaign("run --db db --fault burst:2 --record-only")));
}

TEST_F(CampaignSafety, TheHeapIsApartFromALargeGlobal) {
  ASSERT_TRUE(
      succeeds(campaign("run --db db --mode performance --points 50 --experiments 12 "
                        "--target region:heap,region:large_global --",
                        {guest_program("large_global")})));
  EXPECT_EQ(sql("db", "SELECT DISTINCT target, region FROM experiments ORDER BY 1"),
            "region:heap|heap\nregion:large_global|large_global\n");
  EXPECT_EQ(sql("db", "SELECT bits / 8 < 200000 FROM spaces WHERE target = 'region:heap'"), "1\n");
}

TEST_F(CampaignSafety, NamesAreNotTakenFromAnotherBuild) {
  fs::copy_file(guest_program("known_answers"), scratch_ / "program");
  ASSERT_TRUE(
      succeeds(campaign("run --db db --points 50 --record-only --target section:.bss ./program")));
  fs::copy_file(guest_program("large_global"), scratch_ / "program",
                fs::copy_options::overwrite_existing);
  const Outcome outcome = run(campaign("run --db db --mode performance --experiments 2"));
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("program is not as in the golden run"));
}

TEST_F(CampaignSafety, NoArrayIsLargerThanSlurmAllowsByDefault) {
  // It refuses what Slurm would, and runs the last task of each array.
  fs::permissions(scratch_.write("sbatch", R"(#!/bin/sh
last=
while [ "${1#--}" != "$1" ]; do
  case $1 in
    --array=*) last=${1##*-} ;;
    --dependency=*) echo "$1" >dependency ;;
  esac
  shift
done
[ "${last:-0}" -lt 1001 ] || exit 1
[ $# = 0 ] || SLURM_ARRAY_TASK_ID=$last sh "$@" >&2 || exit
echo "7$last"
)"),
                  fs::perms::owner_all);
  Command submit = campaign(
      "submit --db db --shards 1500 --experiments 1500 --mode performance "
      "--points 50 --",
      {guest_program("known_answers")});
  submit.environment["PATH"] = scratch_.path().native() + ":/usr/bin:/bin";
  ASSERT_TRUE(succeeds(with_no_umask(submit)));
  EXPECT_EQ(scratch_.read("dependency"), "--dependency=afterany:71000:7498\n");
  for (const char* name : {"db.shards", "db.shards/1000.db", "db.shards/1499.db"})
    EXPECT_TRUE(is_private(name)) << name;
  EXPECT_EQ(report("db").count("experiments"), 2);
}

}  // namespace
}  // namespace twinvm::test
