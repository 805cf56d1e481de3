#include "backends/direct/thread.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "backends/cpu/alarm.h"
#include "base/cores.h"

namespace twinvm::direct {
namespace {

/// The guest stops at least this often. So its time is counted as it passes, and it does not run on
/// when the monitor is suspended.
constexpr Duration kHeartbeat = 10ms;

long futex(std::uint32_t& word, int operation, std::uint32_t value,
           const timespec* timeout = nullptr) {
  return ::syscall(SYS_futex, &word, operation, value, timeout);
}

}  // namespace

void Thread::greet(pid_t id) {
  id_ = id;
  await_answer();
}

void Thread::lose(std::string_view reason) {
  process_.end();
  throw Lost{reason};
}

/// The two take turns, and waking another core would cost several times as much as all the rest.
void Thread::follow(unsigned core) {
  if (std::exchange(core_, core) != core) bind_to_core(id_, core);
}

int Thread::perform(std::span<const HostCall> calls) {
  follow(::sched_getcpu());
  while (!calls.empty()) {
    const std::size_t count = std::min(calls.size(), stub_.calls.size());
    std::ranges::copy(calls.first(count), stub_.calls.begin());
    desk_.call_count = count;
    desk_.answer = 0;
    give(ORDER_PERFORM);
    await_answer();
    if (const std::int64_t result = desk_.result; result < 0) return static_cast<int>(-result);
    calls = calls.subspan(count);
  }
  return 0;
}

bool Thread::run() {
  desk_.answer = 0;
  const cpu::Alarm::Exposure exposure{writable_bytes_of(desk_.answer)[1]};
  if (std::atomic_ref{desk_.answer} != 0) return false;

  // A thread that shares a core with its guest cannot count on getting it back in time to pass a
  // kick on, so the guest has a timer of its own.
  const Instant start = Clock::now();
  const Instant alarm = cpu::Alarm::Exposure::next_kick();
  const Instant expiry = std::min(alarm > start ? alarm : kNever, start + kHeartbeat);
  const bool set_timer = armed_ <= start || expiry < armed_;
  if (set_timer) {
    armed_ = expiry;
    desk_.expiry = {.it_value = to_timespec(expiry.time_since_epoch())};
  }

  Seat& seat = Seat::of_this_thread();
  follow(seat.stay());
  // The answer then wakes this thread on an idle core, if there is one.
  if (std::exchange(crowded_, false)) seat.roam();
  give(set_timer ? ORDER_SET_TIMER_AND_RESUME : ORDER_RESUME);
  await_answer();
  account(start, Clock::now());
  return true;
}

void Thread::give(std::uint32_t order) {
  if (process_.ended()) lose("its process is gone");
  if (std::atomic_ref{desk_.order}.exchange(order) == ORDER_AWAITED)
    futex(desk_.order, FUTEX_WAKE, 1);
}

void Thread::await_answer() {
  constexpr Duration kBetweenLooks = 100ms;
  constexpr timespec kTimeout = to_timespec(kBetweenLooks);
  Instant look = Clock::now() + kBetweenLooks;
  int patience = 20;
  std::uint64_t user_ticks = 0;
  for (bool passed_on = false;;) {
    const std::uint32_t answer = std::atomic_ref{desk_.answer} |= ANSWER_AWAITED;
    if ((answer & ANSWER_DONE) != 0) return;
    if ((answer & Desk::kKicked) != 0 && !std::exchange(passed_on, true)) {
      ::tgkill(process_.pid(), id_, kStopSignal);
    }
    if (Clock::now() < look) {
      futex(desk_.answer, FUTEX_WAIT, answer, &kTimeout);
      continue;
    }
    look = Clock::now() + kBetweenLooks;
    futex(desk_.order, FUTEX_WAKE, 1);  // The guest may have wiped out the mark.
    if (!process_.exists()) lose("its process was killed");
    if (ignores_timer(user_ticks) && --patience == 0) lose("its process no longer answers");
  }
}

/// One that is held up by the host, or by a debugger, does not: it neither sleeps nor computes.
bool Thread::ignores_timer(std::uint64_t& user_ticks) const {
  constexpr int kFieldsBeforeUserTime = 10;
  std::string line;
  std::getline(std::ifstream{fmt::format("/proc/{}/task/{}/stat", process_.pid(), id_)}, line);
  std::istringstream fields{line.substr(line.rfind(')') + 1)};
  char state = 0;
  fields >> state;
  std::uint64_t ticks = 0;
  for (int field = 0; field <= kFieldsBeforeUserTime; ++field) fields >> ticks;
  return std::exchange(user_ticks, ticks) != ticks || state == 'S';
}

void Thread::account(Instant start, Instant end) {
  constexpr Duration kPerTurn = 20us;  // The monitor's own part of a run is no more than this.
  constexpr Duration kMostWaited = 2ms;
  const auto word = [](long value) { return static_cast<std::uint32_t>(value); };
  const Usage now{to_duration({word(desk_.time.tv_sec), word(desk_.time.tv_nsec)}),
                  long{word(desk_.usage.ru_minflt)} + word(desk_.usage.ru_majflt)};
  const Usage before = std::exchange(usage_, now);
  add_delegated_usage(
      {process_.take_time(end), std::max(now.page_faults - before.page_faults, 0L)});

  elapsed_ += end - start - kPerTurn;
  if (now.time == before.time) return;
  crowded_ = std::exchange(elapsed_, {}) - (now.time - before.time) > kMostWaited;
}

}  // namespace twinvm::direct
