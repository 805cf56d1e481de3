#include "tools/trace/host_faults.h"

#include <ucontext.h>

#include <array>
#include <csignal>
#include <mutex>

#include "backends/cpu/cpu_state.h"
#include "base/error.h"

namespace twinvm::trace {
namespace {

thread_local const GuardedCode* guarded = nullptr;
std::array<struct sigaction, NSIG> earlier_handlers;

void on_host_fault(int number, siginfo_t* info, void* context) {
  greg_t& rip = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
  if (guarded != nullptr && info->si_code > 0) {
    const std::size_t offset = rip - reinterpret_cast<greg_t>(guarded->code.data());
    if (offset < guarded->code.size()) {
      guarded->place = &guarded->code[offset];
      rip = reinterpret_cast<greg_t>(guarded->way_out);
      return;
    }
  }
  const struct sigaction& earlier = earlier_handlers[number];
  if ((earlier.sa_flags & SA_SIGINFO) != 0) return earlier.sa_sigaction(number, info, context);
  ::sigaction(number, &earlier, nullptr);
  ::raise(number);
}

}  // namespace

void catch_host_faults() {
  static std::once_flag caught;
  std::call_once(caught, [] {
    struct sigaction action {};
    action.sa_sigaction = on_host_fault;
    action.sa_flags = SA_SIGINFO;
    for (const int number : {SIGFPE, SIGILL, SIGSEGV})
      checked(::sigaction(number, &action, &earlier_handlers.at(number)), "sigaction");
  });
}

GuardedCode::GuardedCode(ByteView its_code, const std::uint8_t* its_way_out,
                         const std::uint8_t*& its_place)
    : code(its_code), way_out(its_way_out), place(its_place) {
  guarded = this;
}

GuardedCode::~GuardedCode() { guarded = nullptr; }

void call_with_vectors(const std::uint8_t* code, ByteSpan area, std::uint64_t components) {
  const std::uint32_t own_mxcsr = __builtin_ia32_stmxcsr();
  std::uint8_t* start = area.data();
  std::uint64_t high_components = 0;
  const bool has_avx = (components & cpu::VectorState::kAvx) != 0;
  asm volatile(
      "sub $128, %%rsp\n"
      "push %%rbp; push %%rdi; push %%rax\n"
      "xrstor64 (%%rdi)\n"
      "call *%%rsi\n"
      "pop %%rax; pop %%rdi; pop %%rbp\n"
      "xor %%edx, %%edx\n"
      "xsave64 (%%rdi)\n"
      "fninit\n"
      "add $128, %%rsp"
      : "+a"(components), "+d"(high_components), "+D"(start), "+S"(code)
      :
      : "rbx", "rcx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1", "xmm2",
        "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13",
        "xmm14", "xmm15", "memory", "cc");
  if (has_avx) asm volatile("vzeroupper");
  __builtin_ia32_ldmxcsr(own_mxcsr);
}

}  // namespace twinvm::trace
