#include "world/events.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

namespace twinvm::world {

bool is_terminating(OutsideEvent event) {
  constexpr std::array kMild{SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP,
                             SIGTTIN, SIGTTOU, SIGURG,  SIGWINCH};
  return (event.kind == OutsideEvent::Kind::signal ||
          event.kind == OutsideEvent::Kind::terminal_signal) &&
         std::ranges::find(kMild, event.value) == kMild.end();
}

void Events::post(OutsideEvent event) {
  {
    const std::scoped_lock lock{mutex_};
    queue_.push_back(event);
    waiting_ = true;
  }
  const std::scoped_lock lock{listener_mutex_};
  if (listener_) listener_();
}

void Events::listen(std::function<void()> listener) {
  const std::scoped_lock lock{listener_mutex_};
  listener_ = std::move(listener);
}

std::vector<OutsideEvent> Events::take() {
  const std::scoped_lock lock{mutex_};
  waiting_ = false;
  return std::exchange(queue_, {});
}

void Events::put_back(const std::vector<OutsideEvent>& events) {
  const std::scoped_lock lock{mutex_};
  queue_.insert(queue_.begin(), events.begin(), events.end());
  waiting_ = !queue_.empty();
}

int Events::terminating_signal() const {
  const std::scoped_lock lock{mutex_};
  const auto found = std::ranges::find_if(queue_, is_terminating);
  return found == queue_.end() ? 0 : found->value;
}

}  // namespace twinvm::world
