#include "engine/machine/self_test.h"

#include <asm/processor-flags.h>

#include <algorithm>
#include <bit>

#include "backends/cpu/long_mode.h"
#include "backends/x86/paging.h"
#include "base/error.h"
#include "engine/lockstep/pair.h"
#include "world/inert_host.h"

extern "C" const std::uint8_t twinvm_self_test_start[];
extern "C" const std::uint8_t twinvm_self_test_end[];

namespace twinvm {
namespace {

constexpr std::uint64_t kSeed = 0x0123'4567'89ab'cdef;
constexpr std::uint64_t kMultiplier = 0x9e37'79b9'7f4a'7c15;
constexpr std::uint64_t kRounds = 2000;

std::uint64_t expected_answer() {
  std::uint64_t value = kSeed;
  for (std::uint64_t round = kRounds; round > 0; --round) {
    value = std::rotl(value * kMultiplier, 23) * 3 ^ round;
  }
  return value;
}

/// Ends with status 0 if the guest's first exit stores the right answer.
class Bench final : public Platform {
 public:
  static constexpr std::uint64_t kRam = GuestMemory::kBankUnit;

  explicit Bench(Hardware& hardware) : hardware_(hardware) {}

  void load() override {
    enum Page : PageNumber { kRoot, kLevel2, kDirectory, kCode, kStack };
    constexpr std::uint64_t kBase = kHugePageSize;  // Where RAM is mapped.
    using namespace x86::paging;
    hardware_.memory.add({{}, kRam});
    const ByteSpan ram = hardware_.memory.edit({}, kRam);
    const Entry open = kPresent | kWritable | kUser | kAccessed | kDirty;
    store(ram, address_of(kRoot).value, address_of(kLevel2).value | open);
    store(ram, address_of(kLevel2).value, address_of(kDirectory).value | open);
    store(ram, address_of(kDirectory).value + sizeof open, open | kHuge);
    std::copy(twinvm_self_test_start, twinvm_self_test_end, &ram[address_of(kCode).value]);

    cpu::enter_long_mode(hardware_.vcpu(0), 3, address_of(kRoot));
    hardware_.vcpu(0).edit_regs() = {.rbx = kSeed,
                                     .rcx = kRounds,
                                     .rsi = kMultiplier,
                                     .rdi = kBase + kRam,
                                     .rsp = kBase + address_of(kStack).value,
                                     .rip = kBase + address_of(kCode).value,
                                     .rflags = X86_EFLAGS_FIXED};
  }

  void handle(unsigned /*cpu*/, const cpu::Exit& exit) override {
    const auto* access = std::get_if<cpu::MemoryAccess>(&exit);
    const bool right = access != nullptr && same_bytes(access->data, bytes_of(expected_answer()));
    outcome_ = Outcome{right ? 0 : 1};
  }

  Bytes save() const override {
    return outcome_ ? copy_of(bytes_of(outcome_->exit_status)) : Bytes{};
  }
  void restore(ByteView state) override {
    outcome_ = state.empty() ? std::nullopt : std::optional{Outcome{twinvm::load<int>(state)}};
  }

  const std::optional<Outcome>& outcome() const override { return outcome_; }
  bool prepare(unsigned cpu) override { return busy(cpu); }
  bool busy(unsigned /*cpu*/) const override { return !outcome_; }
  bool has_pending(unsigned /*cpu*/) const override { return false; }
  void attend() override {}
  Wakeup wakeup() const override { return {}; }
  void pages_replaced(std::span<const PageNumber> /*pages*/) override {}
  std::optional<ProbeWindow> probe_window(unsigned /*cpu*/,
                                          VirtualAddress /*site*/) const override {
    return std::nullopt;
  }

 private:
  Hardware& hardware_;
  std::optional<Outcome> outcome_;
};

/// The guest, the fault, and a host that is never asked anything.
class Rig final : public Guest, public NoDisturbance, public InertHost {
 public:
  Shape shape() const override { return {.memory_limit = Bench::kRam}; }
  std::unique_ptr<Platform> make_platform(Hardware& hardware, World& /*world*/) override {
    return std::make_unique<Bench>(hardware);
  }
  std::optional<VirtualAddress> locate(const Platform& /*platform*/, unsigned /*cpu*/,
                                       std::string_view /*symbol*/) override {
    return std::nullopt;
  }

  Instant next_strike(Role role) override {
    return role == Role::follower && !struck_ ? Instant{} : kNever;
  }
  void strike(Role /*role*/, Replica& replica, unsigned cpu) override {
    replica.hardware().vcpu(cpu).edit_regs().rbx ^= 1;
    struck_ = true;
  }

 private:
  bool struck_ = false;
};

/// The verdict is given before the machines are taken down, which is the slower part.
void run(const cpu::System& system, const Pair::Settings& settings, std::promise<void>& verdict) {
  Rig rig;
  Telemetry telemetry;
  ras::Health health{telemetry};
  std::array<Worker, 2> workers;
  Replica leader{system, rig};
  leader.platform().load();
  Pair pair{{system, rig, rig, health, rig, leader, {&workers[0], &workers[1]}}, settings};
  pair.form();
  pair.run();

  const std::uint64_t divergences = telemetry.statistics().divergences;
  if (divergences == 0) fail("a planted flip was not caught");
  if (divergences > 1) fail("they disagreed {} times more than they should", divergences - 1);
  if (leader.platform().outcome()->exit_status != 0) fail("they agreed on a wrong answer");
  verdict.set_value();
}

}  // namespace

SelfTest::SelfTest(const cpu::System& system, std::vector<unsigned> cores, unsigned patience) {
  std::promise<void> verdict;
  verdict_ = verdict.get_future();
  const Pair::Settings settings{1h, patience, std::move(cores)};
  thread_ = std::jthread{[&system, settings, verdict = std::move(verdict)]() mutable {
    try {
      run(system, settings, verdict);
    } catch (const std::exception& error) {
      const auto& used = settings.cores;
      verdict.set_exception(std::make_exception_ptr(
          Error{fmt::format("the self-test of cores {} and {} failed: {}", used[0],
                            used[1 % used.size()], error.what())}));
    }
  }};
}

}  // namespace twinvm
