// A standby's World takes over in the middle of each kind of request.

#include <gmock/gmock.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <map>
#include <optional>

#include "unit/world/fixture.h"
#include "world/shadow/host_caster.h"
#include "world/shadow/host_shadow.h"

namespace twinvm::test {
namespace {

/// Two Worlds on one folder, with the log between them.
class Twins {
 public:
  Twins() {
    scratch_.write("a", "first file");
    scratch_.write("b", "second");
    shadow_.begin(caster_->describe());
  }

  std::string operator/(std::string_view name) const { return scratch_ / name; }

  Reply serve(const Request& request) {
    if (!primary_) return spare_.call(request);
    if (world::shows_outside(request, {})) shadow_.expect(request, caster_->before(request));
    Reply reply = primary_->call(request);
    shadow_.follow(request, reply, caster_->after(request, reply));
    return reply;
  }

  HostWorld& spare() { return spare_; }

  Handle open(std::string_view name, int flags) {
    return Handle{serve(opening(*this / name, flags)).result};
  }

  /// The primary gets as far as `done`, of which the standby never hears.
  Reply lose_primary_in(const Request& request, const std::optional<Request>& done) {
    shadow_.expect(request, caster_->before(request));
    if (done) primary_->call(*done);
    caster_.reset();
    primary_.reset();
    shadow_.take_over();
    return shadow_.settle(request);
  }

  std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> all;
    for (const auto& entry : std::filesystem::directory_iterator{scratch_.path()}) {
      const std::string name = entry.path().filename();
      all[name] = entry.is_regular_file() ? scratch_.read(name) : "no file";
    }
    return all;
  }

 private:
  Scratch scratch_;
  std::optional<HostWorld> primary_{std::in_place, HostWorld::Options{}};
  std::optional<world::HostCaster> caster_{std::in_place, *primary_};
  HostWorld spare_{{}};
  world::HostShadow shadow_{spare_, {}};
};

using Scene = std::function<Request(Twins&)>;

Scene on_entry(Op op, const char* path, const char* name = nullptr, std::int64_t argument = 0) {
  return [=](Twins& twins) {
    return Request{.op = op,
                   .args = {argument},
                   .path = twins / path,
                   .name = name != nullptr ? twins / name : ""};
  };
}

Scene on_open_file(int flags, Request request) {
  return [=](Twins& twins) mutable {
    request.handle = twins.open("a", flags);
    twins.serve(writing(request.handle, "1"));
    return request;
  };
}

const std::map<std::string, Scene> kScenes{
    {"append", on_open_file(O_WRONLY | O_APPEND, writing({}, "1111"))},
    {"write", on_open_file(O_WRONLY, writing({}, "more"))},
    {"write at", on_open_file(O_WRONLY, {.op = Op::write_at, .args = {20}, .data = {'x', 'y'}})},
    {"truncate", on_open_file(O_WRONLY, {.op = Op::truncate, .args = {3}})},
    {"create", [](Twins& twins) { return opening(twins / "new", O_WRONLY | O_CREAT | O_EXCL); }},
    {"create in vain",
     [](Twins& twins) { return opening(twins / "a", O_WRONLY | O_CREAT | O_EXCL); }},
    {"empty", [](Twins& twins) { return opening(twins / "a", O_WRONLY | O_TRUNC); }},
    {"make a folder", on_entry(Op::make_node, "new", nullptr, S_IFDIR | 0700)},
    {"make a symlink", on_entry(Op::make_symlink, "new", "a")},
    {"link", on_entry(Op::link, "a", "new")},
    {"link in vain", on_entry(Op::link, "a", "b")},
    {"remove", on_entry(Op::remove, "a")},
    {"remove in vain", on_entry(Op::remove, "none")},
    {"rename", on_entry(Op::rename, "a", "b")},
    {"exchange", on_entry(Op::rename, "a", "b", RENAME_EXCHANGE)}};

TEST(Shadow, MakesARequestHappenOnceWhetherOrNotThePrimaryHasServedIt) {
  for (const auto& [name, scene] : kScenes) {
    for (const bool served : {false, true}) {
      SCOPED_TRACE(name + (served ? ", served" : ", not served"));
      Twins undisturbed;
      const Request plain = scene(undisturbed);
      const Reply expected = undisturbed.serve(plain);

      Twins twins;
      const Request request = scene(twins);
      const Reply reply =
          twins.lose_primary_in(request, served ? std::optional{request} : std::nullopt);
      EXPECT_EQ(reply, expected);

      // What comes next shows where the file's offset stands.
      const Request next =
          writing(plain.op == Op::open ? Handle{reply.result} : plain.handle, "next");
      EXPECT_EQ(twins.serve(next), undisturbed.serve(next));
      EXPECT_EQ(twins.files(), undisturbed.files());
    }
  }
}

TEST(Shadow, FinishesAnAppendThatWasCutShort) {
  Twins twins;
  const Handle file = twins.open("b", O_WRONLY | O_APPEND);
  EXPECT_EQ(twins.lose_primary_in(writing(file, " and third"), writing(file, " and t")).result, 10);
  EXPECT_EQ(twins.files().at("b"), "second and third");
}

TEST(Shadow, KeepsAFileThatWasDeletedAndTakesItsLocks) {
  Twins twins;
  const Handle gone = twins.open("a", O_RDONLY);
  const Handle locked = twins.open("b", O_RDWR);
  twins.serve(reading(gone, 6));
  twins.serve({.op = Op::lock_file, .handle = locked, .args = {LOCK_EX | LOCK_NB}});
  twins.serve({.op = Op::remove, .path = twins / "a"});
  twins.lose_primary_in(writing(locked, "S"), {});

  EXPECT_EQ(text(twins.serve(reading(gone, 100))), "file");
  const Fd other{::open((twins / "b").c_str(), O_RDONLY | O_CLOEXEC)};
  EXPECT_EQ(::flock(other.get(), LOCK_EX | LOCK_NB), -1);
}

TEST(Shadow, DoesNotEndTheRunForWhatOnlyAFaultyLeaderHasAsked) {
  Twins twins;
  const Handle lost{twins.serve({.op = Op::make_notifier}).result};
  twins.lose_primary_in({.op = Op::remove, .path = twins / "a"}, {});
  EXPECT_EQ(twins.spare().anticipate(reading(lost, 100)), std::nullopt);
  EXPECT_THROW(twins.serve(reading(lost, 100)), Error);
}

}  // namespace
}  // namespace twinvm::test
