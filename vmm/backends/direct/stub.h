#pragma once

// The stub is a page of code, a page for a list of system calls, and a desk for each thread. It
// lies in the guest's address space, so the guest can read, write and run all of it. Nothing that
// the monitor reads there is trusted, and the filter does not depend on any of it.

#include <sys/resource.h>

#include <array>
#include <csignal>
#include <ctime>

#include "backends/cpu/vm.h"
#include "backends/direct/stub_layout.h"

namespace twinvm::direct {

constexpr VirtualAddress kStub{STUB_BASE};
static_assert(kStub == cpu::Vm::kReservedAddresses);

constexpr bool in_stub(std::uint64_t address) { return address - kStub.value < STUB_SIZE; }

/// A system call for the stub to make.
struct HostCall {
  std::uint64_t number = 0;
  std::array<std::uint64_t, 6> arguments{};
};
static_assert(sizeof(HostCall) == CALL_SIZE);

/// Where the monitor and one thread meet.
struct Desk {
  /// In `answer`. The monitor's own kicks set it.
  static constexpr std::uint32_t kKicked = 1 << 8;

  // The thread sleeps on the first and the monitor on the second. Each marks its word as awaited,
  // since it often loses the core to the other before it sleeps, and then needs no waking.
  std::uint32_t order;
  std::uint32_t answer;

  // The guest, where it stopped and where it is to resume.
  std::uint64_t context;  ///< The address of a ucontext_t in `signal_stack`.
  std::uint64_t fs_base;
  std::uint64_t gs_base;
  std::uint64_t flags;

  std::uint64_t call_count;  ///< Of those still to be made. The first that fails ends the list.
  std::int64_t result;       ///< Of the last one.

  int timer;
  itimerspec expiry;
  stack_t stack;
  // What the thread had used at the last stop that was no system call.
  timespec time;
  rusage usage;
  sigevent timer_event;

  alignas(64) std::array<std::uint8_t, kPageSize - 384> signal_stack;
};
static_assert(sizeof(Desk) == kPageSize);
static_assert(offsetof(Desk, order) == DESK_ORDER && offsetof(Desk, answer) == DESK_ANSWER &&
              offsetof(Desk, context) == DESK_CONTEXT && offsetof(Desk, fs_base) == DESK_FS_BASE &&
              offsetof(Desk, gs_base) == DESK_GS_BASE && offsetof(Desk, flags) == DESK_FLAGS &&
              offsetof(Desk, call_count) == DESK_CALL_COUNT &&
              offsetof(Desk, result) == DESK_RESULT && offsetof(Desk, timer) == DESK_TIMER &&
              offsetof(Desk, expiry) == DESK_EXPIRY && offsetof(Desk, time) == DESK_TIME &&
              offsetof(Desk, stack) == DESK_STACK && offsetof(Desk, usage) == DESK_USAGE);

/// The whole stub. The monitor maps it from a file in memory, which is also the process's program.
struct Stub {
  static constexpr unsigned kMostDesks = STUB_SIZE / kPageSize - 2;

  std::array<std::uint8_t, kPageSize> program;
  std::array<HostCall, kPageSize / sizeof(HostCall)> calls;
  /// The first belongs to a thread that runs no guest code.
  alignas(kPageSize) std::array<Desk, kMostDesks> desks;

  /// Where the process sees a part of this.
  std::uint64_t address_of(const auto& part) const {
    return kStub.value + (reinterpret_cast<const std::uint8_t*>(&part) - program.data());
  }

  /// Fills in `program`, as an ELF file.
  void write_program();

  static std::uint64_t signal_handler();
};
static_assert(sizeof(Stub) == STUB_SIZE && offsetof(Stub, desks) == STUB_FIRST_DESK - STUB_BASE);

/// Interrupts a thread's guest code.
constexpr int kStopSignal = SIGURG;

}  // namespace twinvm::direct
