#include <asm/processor-flags.h>
#include <gtest/gtest.h>
#include <poll.h>

#include <cerrno>

#include "platforms/pc/console.h"
#include "platforms/pc/displaced.h"
#include "platforms/pc/guest_clock.h"

namespace twinvm::pc {
namespace {

/// A clock that the test sets, and an output with only so much room.
struct FakeWorld : World {
  Reply call(Request request) override {
    if (request.op == Op::clock) return {time.count()};
    if (request.op == Op::read) return {-EAGAIN};
    const std::size_t count = std::min(room, request.data.size());
    room -= count;
    written.append(text_of(request.data).substr(0, count));
    return {count == 0 ? -EAGAIN : static_cast<std::int64_t>(count)};
  }

  Duration time{};
  std::size_t room = 0;
  std::string written;
};

TEST(GuestClock, GoesOnFromWhereItWasIfTheWorldsClockFallsBack) {
  FakeWorld world;
  GuestClock clock;
  world.time = 100s;
  clock.start(world);
  world.time = 105s;
  EXPECT_EQ(clock.read(world), 5s);
  world.time = 1s;
  EXPECT_EQ(clock.read(world), 5s);
  world.time = 3s;
  EXPECT_EQ(clock.read(world), 7s);
  EXPECT_EQ(clock.instant(8s), Instant{4s});
}

TEST(Console, BatchesOutputAndKeepsWhatASlowReaderHasNotTaken) {
  FakeWorld world;
  world.room = 3;
  Console console;
  console.print(bytes_of_text("hello"), 0s);
  console.attend(world, 1ms);
  EXPECT_EQ(world.written, "");

  console.attend(world, console.deadline());
  EXPECT_EQ(world.written, "hel");
  Wakeup wakeup;
  console.add_interests(wakeup);
  EXPECT_EQ(wakeup.interests.back(), (Wakeup::Interest{Handle::standard_output, POLLOUT}));
  EXPECT_EQ(console.deadline(), devices::kNoDeadline);

  console.print(Bytes(kMiB, '!'), 1s);
  EXPECT_TRUE(console.congested());
  world.room = 2 * kMiB;
  console.attend(world, 1s);
  EXPECT_TRUE(console.drained());
  EXPECT_TRUE(world.written == "hello" + std::string(kMiB, '!'));
}

TEST(DisplacedInstruction, DoesWhatTheProcessorWould) {
  constexpr std::uint64_t kFlags = X86_EFLAGS_FIXED | X86_EFLAGS_AC;
  const cpu::Registers before{.rsp = 0x800, .r15 = 15, .rip = 0x100, .rflags = kFlags};
  struct Case {
    Bytes code;
    std::uint64_t rip, rsp, rflags;
    std::optional<std::uint64_t> pushed;
  };
  for (const Case& each :
       std::vector<Case>{{{0xf3, 0x0f, 0x1e, 0xfa, 0}, 0x104, 0x800, kFlags},         // endbr64
                         {{0x0f, 0x01, 0xca, 0, 0}, 0x103, 0x800, X86_EFLAGS_FIXED},  // clac
                         {{0x41, 0x57, 0, 0, 0}, 0x102, 0x7f8, kFlags, 15},           // push %r15
                         {{0x6a, 0xff, 0, 0, 0}, 0x102, 0x7f8, kFlags, ~0ULL},        // push $-1
                         {{0x48, 0x83, 0xc4, 8, 0}, 0x104, 0x808, kFlags},      // add $8, %rsp
                         {{0xe8, 0x10, 0, 0, 0}, 0x115, 0x7f8, kFlags, 0x105},  // call
                         {{0xeb, 0xf0, 0, 0, 0}, 0xf2, 0x800, kFlags}}) {       // jmp
    SCOPED_TRACE(testing::PrintToString(each.code));
    const Effect effect = effect_of(each.code, before).value();
    EXPECT_EQ(effect.regs.rip, each.rip);
    EXPECT_EQ(effect.regs.rsp, each.rsp);
    EXPECT_EQ(effect.regs.rflags, each.rflags);
    EXPECT_EQ(effect.pushed, each.pushed);
  }
  EXPECT_FALSE(effect_of(Bytes{0x0f, 0x01, 0xf8, 0, 0}, before)) << "swapgs";
}

}  // namespace
}  // namespace twinvm::pc
