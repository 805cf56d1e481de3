#include "world/reserved_ids.h"

#include <csignal>

#include "base/finally.h"

namespace twinvm::world {

ReservedIds::~ReservedIds() {
  while (!keepers_.empty()) release(keepers_.begin()->first);
}

std::int64_t ReservedIds::reserve() {
  constexpr std::size_t kStackSize = 64 * kKiB;
  auto keeper = std::make_unique<Keeper>();
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  const Finally forget{[&] { ::pthread_attr_destroy(&attributes); }};
  sigset_t all;
  sigfillset(&all);
  ::pthread_attr_setsigmask_np(&attributes, &all);
  ::pthread_attr_setstacksize(&attributes, kStackSize);
  const auto keep = [](void* dismissal) -> void* {
    while (::sem_wait(static_cast<sem_t*>(dismissal)) < 0) {
    }
    return nullptr;
  };
  ::sem_init(&keeper->dismissal, 0, 0);
  if (::pthread_create(&keeper->thread, &attributes, keep, &keeper->dismissal) != 0) return -EAGAIN;

  // The id of a thread's clock holds the complement of its own, which saves waiting until it runs.
  constexpr int kIdShift = 3;
  clockid_t clock{};
  ::pthread_getcpuclockid(keeper->thread, &clock);
  return keepers_.emplace(~(clock >> kIdShift), std::move(keeper)).first->first;
}

void ReservedIds::release(std::int64_t id) {
  const auto node = keepers_.extract(id);
  if (!node) return;
  ::sem_post(&node.mapped()->dismissal);
  ::pthread_join(node.mapped()->thread, nullptr);
}

}  // namespace twinvm::world
