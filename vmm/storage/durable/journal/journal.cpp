#include "storage/durable/journal/journal.h"

#include "base/error.h"

namespace twinvm::durable {

/// `work` may be started again after it has thrown.
void Journal::note(const std::function<void()>& work) {
  Lock lock{mutex_};
  changing_ = true;
  for (;;) {
    try {
      work();
      if (std::exchange(urgent_, false)) log_.sync();
      break;
    } catch (const std::exception& error) {
      if (given_up_) break;
      if (!make_room(lock)) give_up(error.what());
    }
  }
  if (!impasse_.empty()) fail("{}", impasse_);
  for (const InHand& file : in_hand_) footprints_.enter(file.entered, file.largest);
  log_.touch();
}

/// The journal goes before a new checkpoint, since without it there is none at all.
bool Journal::make_room(Lock& lock) {
  if (log_.release_reserve()) return true;
  if (!covered_before_) return false;
  save_ended_.wait(lock, [this] { return !covered_before_; });
  return true;
}

void Journal::append(const Change& change, bool urgent) {
  if (given_up_) return;
  renamed_in_.sync();
  log_.append(change);
  urgent_ = urgent_ || urgent;
}

void Journal::give_up(std::string_view reason) {
  given_up_ = true;
  urgent_ = false;
  exchanged_.clear();
  say(
      fmt::format("cannot journal a change to the guest's files, so it cannot be resumed until "
                  "the next checkpoint is saved: {}",
                  reason));
  try {
    log_.leave_gap();
  } catch (const Error& error) {
    impasse_ = fmt::format("the guest is stopped, as even that cannot be noted: {}", error.what());
  }
}

void Journal::prepare() {
  const Lock lock{mutex_};
  if (!loss_.empty()) fail("{}", loss_);
  log_.reserve();
}

Position Journal::mark() {
  const Lock lock{mutex_};
  covered_before_ = std::exchange(covered_, {});
  unsynced_before_.merge(std::exchange(unsynced_, {}));
  given_up_ = false;
  log_.start_segment();
  drained_.clear();
  return marked_ = log_.end();
}

void Journal::settle() {
  try {
    unsynced_before_.sync();
  } catch (const Error& error) {
    // The kernel says so only once.
    const Lock lock{mutex_};
    loss_ = error.what();
    throw;
  }
  const Lock lock{mutex_};
  log_.sync();
  covered_before_.reset();
  save_ended_.notify_all();
}

void Journal::abandon() {
  const Lock lock{mutex_};
  if (!covered_before_) return;
  covered_.merge(*covered_before_);
  covered_before_.reset();
  save_ended_.notify_all();
}

void Journal::sync_files() {
  const Lock lock{mutex_};
  unsynced_before_.sync();
  unsynced_.sync();
}

void Journal::forget_before(Position position) {
  log_.forget_before(position);
  const Lock lock{mutex_};
  const auto forgotten = [&](const auto& entry) { return entry.second < position; };
  std::erase_if(kept_, forgotten);
  std::erase_if(exchanged_, forgotten);
  std::erase_if(changed_, forgotten);
  footprints_.forget_before(position);
}

std::uint64_t Journal::volume() const {
  const Lock lock{mutex_};
  return log_.volume();
}

}  // namespace twinvm::durable
