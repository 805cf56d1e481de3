#include "simulation/scheduler.h"

#include <link.h>

#include <algorithm>

#include "base/reversed.h"

namespace twinvm::simulation {
namespace {

constexpr std::size_t kStackSize = 256 * kKiB;

/// The thread-local variables of this program, or of the C++ library, where exceptions in flight
/// are kept. Each fibre has its own values, which are copied in while it runs.
struct LocalBlock {
  ByteSpan live;
  ByteView initial;  ///< Zeros follow.
};

const std::vector<LocalBlock>& local_blocks() {
  static const std::vector<LocalBlock> blocks = [] {
    std::vector<LocalBlock> found;
    const auto visit = [](dl_phdr_info* module, std::size_t /*size*/, void* list) {
      const std::string_view name = module->dlpi_name;
      if (!name.empty() && name.find("libstdc++") == std::string_view::npos) return 0;
      for (const auto& header : std::span{module->dlpi_phdr, module->dlpi_phnum}) {
        if (header.p_type != PT_TLS) continue;
        static_cast<std::vector<LocalBlock>*>(list)->push_back(
            {{static_cast<std::uint8_t*>(module->dlpi_tls_data), header.p_memsz},
             {reinterpret_cast<const std::uint8_t*>(module->dlpi_addr + header.p_vaddr),
              header.p_filesz}});
      }
      return 0;
    };
    ::dl_iterate_phdr(visit, &found);
    return found;
  }();
  return blocks;
}

Bytes initial_locals() {
  Bytes all;
  for (const LocalBlock& block : local_blocks()) {
    all.insert(all.end(), block.initial.begin(), block.initial.end());
    all.resize(all.size() + block.live.size() - block.initial.size());
  }
  return all;
}

std::vector<Bytes> spare_stacks;

}  // namespace

Scheduler* Scheduler::current = nullptr;

void Scheduler::run(std::function<void()> main) {
  outside_.thread_locals = initial_locals();
  for (unsigned i = 0; i < temper_.cores; ++i) CPU_SET(kFirstCore + i, &outside_.cores);
  Fibre& first = spawn(std::move(main));
  current = this;
  switch_to(first);
  current = nullptr;
  for (Fibre& fibre : fibres_) spare_stacks.push_back(std::move(fibre.stack));
}

Fibre* Scheduler::find(int id) {
  const auto it = std::ranges::find(fibres_, id, &Fibre::id);
  return it != fibres_.end() ? &*it : nullptr;
}

unsigned Scheduler::core() {
  unsigned core = kFirstCore;
  while (!CPU_ISSET(core, &self().cores)) ++core;
  return core;
}

Fibre& Scheduler::spawn(std::function<void()> body) {
  fibres_.remove_if([](Fibre& fibre) {
    if (fibre.ended) spare_stacks.push_back(std::move(fibre.stack));
    return fibre.ended;
  });
  if (spare_stacks.empty()) spare_stacks.emplace_back(kStackSize);
  Fibre& fibre = fibres_.emplace_back();
  fibre.id = next_id_++;
  fibre.body = std::move(body);
  fibre.cores = self().cores;
  fibre.thaws = self().thaws;
  fibre.thread_locals = initial_locals();
  fibre.stack = std::move(spare_stacks.back());
  spare_stacks.pop_back();
  ::getcontext(&fibre.context);
  fibre.context.uc_stack = {.ss_sp = fibre.stack.data(), .ss_size = fibre.stack.size()};
  ::makecontext(&fibre.context, enter, 0);
  return fibre;
}

void Scheduler::enter() {
  Fibre& fibre = host().self();
  std::exchange(fibre.body, nullptr)();
  for (const auto& destructor : Reversed{fibre.destructors}) destructor();
  fibre.ended = true;
  host().wake(&fibre);
  host().wait(nullptr);
}

void Scheduler::tick() {
  const Duration cost = dice_.up_to(8us);
  now_ += cost;
  self().processor_time += cost;
  maybe_stall();
  if (dice_.chance(temper_.switches)) yield();
}

void Scheduler::work(Duration time) {
  self().processor_time += time;
  sleep(time);
  maybe_stall();
}

void Scheduler::maybe_stall() {
  if (!dice_.chance(temper_.stalls)) return;
  const Duration time = dice_.spread(10us, temper_.longest_stall);
  if (dice_.chance(temper_.stolen)) self().processor_time += time;
  sleep(time);
}

void Scheduler::wait(const void* key, Instant until) {
  self().awaits = key;
  self().wakes = until;
  yield();
}

void Scheduler::wake(const void* key) {
  for (Fibre& fibre : fibres_) {
    if (fibre.awaits != key || fibre.ended) continue;
    fibre.awaits = nullptr;
    fibre.wakes = std::min(fibre.wakes, now_);
  }
}

void Scheduler::yield() {
  const Instant soonest = std::ranges::min_element(fibres_, {}, &Fibre::goes_on)->goes_on();
  if (soonest == kNever) {
    if (!std::ranges::all_of(fibres_, &Fibre::ended)) violated("every thread waits for another");
    return switch_to(outside_);
  }
  now_ = std::max(now_, soonest);
  if (now_ > deadline) violated("the run does not end");
  const auto is_ready = [this](const Fibre& fibre) { return fibre.goes_on() <= now_; };
  std::uint64_t skipped = dice_.below(std::ranges::count_if(fibres_, is_ready));
  Fibre& next =
      *std::ranges::find_if(fibres_, [&](auto& it) { return is_ready(it) && skipped-- == 0; });
  next.awaits = nullptr;
  if (&next != running_) switch_to(next);
}

void Scheduler::switch_to(Fibre& next) {
  trace = checksum(bytes_of(now_), trace + next.id);
  Fibre& last = *std::exchange(running_, &next);
  std::size_t at = 0;
  for (const LocalBlock& block : local_blocks()) {
    copy_bytes(block.live, ByteSpan{last.thread_locals}.subspan(at));
    copy_bytes(ByteView{next.thread_locals}.subspan(at, block.live.size()), block.live);
    at += block.live.size();
  }
  ::swapcontext(&last.context, &next.context);
}

}  // namespace twinvm::simulation
