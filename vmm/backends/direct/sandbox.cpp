#include "backends/direct/sandbox.h"

#include <asm/prctl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "backends/direct/filter.h"
#include "backends/direct/ram.h"
#include "base/error.h"

namespace twinvm::direct {
namespace {

constexpr std::array kHandled{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, kStopSignal};

/// The calls that make a fresh process into a sandbox, and what they point to.
class Setup {
 public:
  explicit Setup(Stub& stub) : stub_(stub), free_(stub.desks.front().signal_stack) {}

  const std::vector<HostCall>& calls() const { return calls_; }

  void clear_address_space(unsigned desks) {
    const std::uint64_t end = stub_.address_of(stub_.desks) + desks * sizeof(Desk);
    calls_.push_back({SYS_munmap, {0, kStub.value}});
    if (in_stub(end)) calls_.push_back({SYS_munmap, {end, kStub.value + sizeof(Stub) - end}});
    calls_.push_back({SYS_close, {STUB_OWN_FD}});
  }

  void hide_the_host(bool trap_cpuid) {
    calls_.push_back({SYS_prctl, {PR_SET_NAME, place(std::to_array("twinvm-replica"))}});
    calls_.push_back({SYS_prctl, {PR_SET_DUMPABLE, 0}});
    calls_.push_back({SYS_prctl, {PR_SET_TSC, PR_TSC_SIGSEGV}});
    if (trap_cpuid) calls_.push_back({SYS_arch_prctl, {ARCH_SET_CPUID, 0}});
  }

  /// All others stay blocked, such as those that a terminal sends to the monitor's whole group.
  void handle_signals() {
    constexpr std::uint64_t kHasRestorer = 0x0400'0000;  // Linux insists, though it is never used.
    struct KernelAction {
      std::uint64_t handler, flags, restorer, blocked;
    };
    const std::uint64_t action = place(
        KernelAction{Stub::signal_handler(), SA_SIGINFO | SA_ONSTACK | kHasRestorer, 0, ~0ULL});
    std::uint64_t blocked = ~0ULL;
    for (const std::uint64_t signal : kHandled) {
      calls_.push_back({SYS_rt_sigaction, {signal, action, 0, sizeof blocked}});
      blocked &= ~(1ULL << (signal - 1));
    }
    calls_.push_back({SYS_rt_sigprocmask, {SIG_SETMASK, place(blocked), 0, sizeof blocked}});
  }

  void add_thread(Desk& desk) {
    // With this, Linux starts at the top of the stack wherever the guest's RSP points.
    constexpr int kAutoDisarm = INT_MIN;
    constexpr std::uint64_t kAsThread = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND |
                                        CLONE_THREAD | CLONE_SYSVSEM | CLONE_PARENT_SETTID;
    desk.stack = {reinterpret_cast<void*>(stub_.address_of(desk.signal_stack)), kAutoDisarm,
                  desk.signal_stack.size()};
    desk.timer_event = {.sigev_signo = kStopSignal, .sigev_notify = SIGEV_THREAD_ID};
    calls_.push_back(
        {SYS_clone, {kAsThread, stub_.address_of(desk), stub_.address_of(id_in(desk))}});
    calls_.push_back(
        {SYS_timer_create,
         {CLOCK_MONOTONIC, stub_.address_of(desk.timer_event), stub_.address_of(desk.timer)}});
  }

  static pid_t& id_in(Desk& desk) { return desk.timer_event._sigev_un._tid; }

  void confine() {
    const std::vector<sock_filter> filter = make_filter();
    const sock_fprog program{static_cast<unsigned short>(filter.size()),
                             reinterpret_cast<sock_filter*>(place_bytes(copy_all(filter)))};
    // Linux 5.10 would otherwise turn off speculative stores, which a native run has.
    constexpr std::uint64_t kFlags = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH |
                                     SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    calls_.push_back({SYS_prctl, {PR_SET_NO_NEW_PRIVS, 1}});
    calls_.push_back({SYS_seccomp, {SECCOMP_SET_MODE_FILTER, kFlags, place(program)}});
  }

 private:
  std::uint64_t place(const auto& value) { return place_bytes(bytes_of(value)); }

  std::uint64_t place_bytes(ByteView bytes) {
    copy_bytes(bytes, free_);
    return stub_.address_of(std::exchange(free_, free_.subspan(round_up(bytes.size(), 8))).front());
  }

  Stub& stub_;
  ByteSpan free_;
  std::vector<HostCall> calls_;
};

}  // namespace

Sandbox::Sandbox(const Fd& ram, unsigned cpus, bool trap_cpuid)
    : file_(make_memory_file("twinvm-replica", sizeof(Stub))),
      mapping_(Mapping::shared(file_.get(), sizeof(Stub))),
      process_(program(), ram) {
  file_ = {};
  for (unsigned desk = 0; desk <= cpus; ++desk)
    threads_.emplace_back(process_, stub(), stub().desks.at(desk));
  try {
    set_up(cpus, trap_cpuid);
  } catch (const Lost& lost) {
    fail("a replica cannot start: {}", lost.reason);
  }
}

const Fd& Sandbox::program() {
  stub().write_program();
  return file_;
}

void Sandbox::set_up(unsigned cpus, bool trap_cpuid) {
  Setup setup{stub()};
  setup.clear_address_space(threads_.size());
  setup.hide_the_host(trap_cpuid);
  setup.handle_signals();
  for (unsigned cpu = 0; cpu < cpus; ++cpu) setup.add_thread(thread(cpu).desk());
  setup.confine();

  helper().greet(process_.pid());
  if (const int error = helper().perform(setup.calls())) {
    fail("the host refuses to set up a replica's process: {}", describe_errno(error));
  }
  for (unsigned cpu = 0; cpu < cpus; ++cpu) {
    thread(cpu).greet(Setup::id_in(thread(cpu).desk()));
    contexts_.emplace_back(stub(), thread(cpu).desk());
  }
}

}  // namespace twinvm::direct
