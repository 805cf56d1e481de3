#include <thread>

#include "support/seed.h"
#include "unit/campaign/fixture.h"

namespace twinvm::campaign {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using CampaignStore = StoreTest;

TEST_F(CampaignStore, KeepsEveryColumn) {
  const Row full{Mode::reliable,
                 1,
                 {.number = 7,
                  .target = "mem",
                  .at = 3ms,
                  .replica = "follower",
                  .place = "memory",
                  .bits = {3, 17},
                  .address = VirtualAddress{0xffffffff81000000},
                  .physical = PhysicalAddress{0},
                  .data = {"kernel", ".data", "x'); DROP TABLE experiments;--"},
                  .instruction = VirtualAddress{0x401000},
                  .code = {.region = "sort", .symbol = "main", .source = "sort.c:9"},
                  .occupant = Occupant{41, "sort"},
                  .executed = 5,
                  .object = "grid",
                  .element = "[3].x",
                  .reader = {.symbol = "step", .source = "sort.c:4"},
                  .weight = 9,
                  .basis = experiment::Basis::same,
                  .verdict = Verdict::recovered,
                  .detail = "not \xff UTF-8",
                  .rejoined = true,
                  .detection = 5us,
                  .recovery = 6us},
                 "wrong"};
  create("db").add({&full, 1});
  const std::vector<Cell> kept =
      cells_of(Store::open(scratch_ / "db").row(Mode::reliable, 7).value());
  for (std::size_t i = 0; const Cell& cell : cells_of(full)) {
    EXPECT_NE(cell.value, Cell::Value{}) << cell.name;
    EXPECT_EQ(kept.at(i++).value, cell.value) << cell.name;
  }
}

TEST_F(CampaignStore, GivesBackAGoldenRunOfSeveralPieces) {
  const std::string golden = test::random_bytes(5 * kMiB, test::seed());
  const Store store = create("db", golden);
  const state::Source source = store.golden_bytes(1);
  std::string read;
  Bytes buffer(kMiB - 1);
  for (std::size_t count = source(buffer); count > 0; count = source(buffer)) {
    read += text_of(buffer).substr(0, count);
  }
  EXPECT_TRUE(read == golden);
}

TEST_F(CampaignStore, RefusesOtherFilesAndLeavesThemAlone) {
  scratch_.write("text", "my only copy of the thesis\n");
  scratch_.write("byte", "x");
  Database{scratch_ / "other", Database::Access::write}.script("CREATE TABLE notes (text)");
  for (const char* name : {"text", "byte", "other"}) {
    const std::string before = scratch_.read(name);
    EXPECT_THAT(refusal([&] { create(name); }), HasSubstr("is not a campaign database")) << name;
    EXPECT_EQ(scratch_.read(name), before);
  }
  EXPECT_THAT(refusal([&] { Store::open(scratch_ / "missing"); }), HasSubstr("No such file"));
  EXPECT_FALSE(std::filesystem::exists(scratch_ / "missing"));
}

TEST_F(CampaignStore, RefusesALaterFormat) {
  create("db");
  Database{scratch_ / "db", Database::Access::write}.script("PRAGMA user_version = 999");
  EXPECT_THAT(refusal([&] { Store::open(scratch_ / "db"); }), HasSubstr("newer TwinVM"));
}

TEST_F(CampaignStore, NamesWhatDiffersFromItsCampaign) {
  definition_.subject.command = {"sort", scratch_.write("words", "a")};
  definition_.subject.take_fingerprints({});
  const Store store = create("db");
  Definition other = definition_;
  other.seed = 2;
  EXPECT_THAT(refusal([&] { store.require(other); }), HasSubstr("its seed is 1, not 2"));
  scratch_.write("words", "b");
  definition_.subject.take_fingerprints({});
  EXPECT_THAT(refusal([&] { create("db"); }), HasSubstr("words was not the same"));
}

TEST_F(CampaignStore, TwoWritersAgreeOnOneGoldenRunAndLoseNothing) {
  const auto write = [&](const char* golden, std::uint64_t first) {
    Store store = create("db", golden);
    for (std::uint64_t n = first; n < first + 10; ++n) store.add(std::array{row(n, Verdict::sdc)});
  };
  std::thread other{write, "one", 0};
  write("another", 5);
  other.join();
  const Store store = Store::open(scratch_ / "db");
  EXPECT_EQ(store.golden_runs().size(), 1);
  EXPECT_EQ(numbers_in(store).size(), 15);
}

TEST_F(CampaignStore, MergesEachExperimentOnceWithItsGoldenRun) {
  Store whole = create("whole", "one");
  whole.add(std::array{row(0, Verdict::sdc), row(1, Verdict::sdc)});
  Store shard = create("shard", "another");
  shard.add(std::array{row(1, Verdict::masked), row(2, Verdict::masked)});
  EXPECT_EQ(whole.merge(shard).duplicates, 1);
  EXPECT_EQ(whole.merge(shard).added, 0);
  EXPECT_THAT(numbers_in(whole), ElementsAre(0, 1, 2));
  EXPECT_EQ(whole.row(Mode::performance, 1)->golden, 1);
  EXPECT_EQ(whole.row(Mode::performance, 2)->golden, 2);

  definition_.model.fault = "burst:4";
  EXPECT_THAT(refusal([&] { whole.merge(create("alien")); }), HasSubstr("another campaign"));
}

}  // namespace
}  // namespace twinvm::campaign
