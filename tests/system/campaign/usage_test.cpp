#include <filesystem>

#include "system/campaign/campaign.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

using CampaignUsage = CampaignTest;

TEST_F(CampaignUsage, AFileFromWindowsWorksAndFlagsWin) {
  scratch_.write("words", "b\na\n");
  scratch_.write(
      "plan.toml",
      "\xef\xbb\xbf# A plan\r\n\r\n  db='db'\r\ncommand\t= [ \"sort\", \"-o\", \"sorted\" ]\r\n"
      "input = 'words'\r\nmode = 'performance'\r\nexperiments = 1_000\r\npoints = 20\r\n"
      "target = ['ip', 'region:stack']");
  ASSERT_TRUE(succeeds(campaign("run plan.toml --experiments 10")));
  EXPECT_EQ(sql("db", "SELECT target, count(*) FROM experiments GROUP BY 1"),
            "ip|5\nregion:stack|5\n");
  EXPECT_FALSE(std::filesystem::exists(scratch_ / "sorted"));

  // The database knows the rest.
  ASSERT_TRUE(succeeds(campaign("run --db db --mode performance --experiments 14")));
  EXPECT_EQ(report("db").count("experiments"), 14);

  scratch_.write("words", "c\na\n");
  EXPECT_THAT(run(campaign("run --file plan.toml")).err, HasSubstr("another campaign: its input"));
}

TEST_F(CampaignUsage, MistakesAreNamedAndLeaveNoDatabase) {
  scratch_.write("key.toml", "db = 'db'\r\n\r\nexperimnets = 5\r\n");
  scratch_.write("value.toml", "db = 'db'\nfault = 'tripple'\n");
  const std::vector<std::pair<Command, std::string>> mistakes{
      {campaign("run key.toml"), "key.toml:3: unknown key 'experimnets'"},
      {campaign("run value.toml"), "value.toml:2: fault: "},
      {campaign("run --db db"), "a guest is missing"},
      {campaign("run --db db -- no-such-program"), "no-such-program"},
      {campaign("run --db db --kernel vmlinuz -- true"), "not on both"},
      {on_known_answers(""), "--db FILE is missing"},
      {on_known_answers("--db nowhere/db"), "cannot write nowhere/db"},
      {on_known_answers("--db key.toml"), "key.toml is not a campaign database"},
      {on_known_answers("--db db --experiments 0"), "--experiments: 0 is out of range"},
      {on_known_answers("--db db --target regs"), "--target: "},
      {on_known_answers("--db db --target symbol:no_such"), "no_such"},
      {on_known_answers("--db db --margin 1% --shard 0/2"), "--margin"},
      {on_known_answers("--db db --scope all"), "--scope: 'all' is not a scope"},
      {on_known_answers("--db db --exhaustive --experiments 5"), "neither --experiments nor"},
      {on_known_answers("--db db --exhaustive --fault burst:2"), "covers single flips"},
      {on_known_answers("--db db --fault lasting"), "for 'reg', try stuck-0"},
      {on_known_answers("--db db --scope machine --target result:load"), "needs a program"},
      {on_known_answers("--db db --target monitor,reg"), "no other target beside it"},
      {on_known_answers("--db db --judge false"), "rejects the golden run's own stdout"},
      {campaign("report --db db"), "db: No such file"}};
  for (const auto& [command, message] : mistakes) {
    const Outcome outcome = run(command);
    EXPECT_GE(outcome.status, 125) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_FALSE(std::filesystem::exists(scratch_ / "db")) << message;
  }
}

TEST_F(CampaignUsage, NamesAndOutputStayText) {
  const std::string name = "=1+1;<script>alert('x',1)</script>";
  const std::string output = R"(@SUM(1);<img src=x>"'); DROP TABLE experiments;--\xff\x1b\n)";

  ASSERT_TRUE(
      succeeds(on_known_answers("--db db --mode performance --function compute --experiments 4",
                                {"--target", "symbol:" + name})));
  EXPECT_EQ(sql("db", "SELECT DISTINCT symbol, output FROM experiments"),
            name + "|" + output + "\n");

  ASSERT_TRUE(succeeds(campaign("report --db db --csv db.csv --html db.html")));
  const Outcome parsed = run({.arguments = {"python3", "-c", R"(
import csv, html.parser
row = next(csv.DictReader(open("db.csv", newline="")))
print(row["symbol"], row["output"], sep="\n")
class Page(html.parser.HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "img", "link") and not {"src", "href"} & dict(attributes).keys()
    def handle_data(self, text): print(text)
Page().feed(open("db.html", encoding="utf-8").read())
)"},
                              .directory = scratch_.path()});
  ASSERT_EQ(parsed.status, 0) << parsed;
  EXPECT_THAT(parsed.out, testing::StartsWith("'" + name + "\n'" + output + "\n"));
  EXPECT_THAT(parsed.out, HasSubstr("\nsymbol:" + name + "\n"));
  EXPECT_THAT(parsed.out, HasSubstr("\n" + output + "\n"));

  EXPECT_THAT(run(campaign("report --db db --html db")).err, HasSubstr("would overwrite"));
}

}  // namespace
}  // namespace twinvm::test
