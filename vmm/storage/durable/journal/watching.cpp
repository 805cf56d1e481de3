// What the Journal keeps in order to tell the guest's doings from those of others.

#include <fcntl.h>

#include <algorithm>

#include "storage/durable/journal/journal.h"
#include "world/descriptors.h"
#include "world/host_file.h"
#include "world/operations.h"
#include "world/overlay/overlay_file.h"

namespace twinvm::durable {

void Journal::note_use(const world::File& file) {
  if (!S_ISREG(file.type())) return;
  const auto* overlaid = dynamic_cast<const world::OverlayFile*>(&file);
  const std::string path =
      overlaid != nullptr ? overlaid->node()->origin : world::path_of_descriptor(file.descriptor());
  const Lock lock{mutex_};
  usage_.add(path);
}

void Journal::approach(world::File& file, const Request& request, std::uint64_t reach) {
  if (!S_ISREG(file.type())) return;
  const std::string self = path_to_descriptor(file.descriptor());
  if (on_remote(file.identity().device, self)) return;
  const struct stat status = world::current_status(file);
  if (status.st_nlink == 0) return;
  if (const auto after = footprints_.approach(status, marked_)) {
    if (const auto path = name_of(file)) append({*path, change::Foreign{*after}});
  }
  // A place's descriptor is closed by the time that the request is over.
  const bool lasts = world::traits_of(request.op).subject == world::Subject::handle;
  const std::uint64_t largest =
      std::max<std::uint64_t>(reach, status.st_size + request.data.size());
  in_hand_.push_back(
      {.descriptor = lasts ? file.descriptor() : -1,
       .path = lasts ? "" : name_of(file).value_or(""),
       .entered = file.identity(),
       .largest = static_cast<std::int64_t>(std::min<std::uint64_t>(largest, INT64_MAX))});
}

void Journal::approach(const std::string& path, const struct stat& status) {
  if (!S_ISREG(status.st_mode) || on_remote(status.st_dev, path)) return;
  if (const auto after = footprints_.approach(status, marked_)) {
    append({path, change::Foreign{*after}});
  }
  footprints_.leave(status, log_.end() + 1);  // What is about to be appended.
}

bool Journal::on_remote(dev_t device, const std::string& path) {
  const auto [known, is_new] = remote_.try_emplace(device);
  if (is_new) known->second = world::is_remote(path);
  return known->second;
}

void Journal::after_request() {
  const Lock lock{mutex_};
  for (const InHand& file : std::exchange(in_hand_, {})) {
    struct stat status {};
    const int result = file.descriptor >= 0 ? ::fstat(file.descriptor, &status)
                                            : ::lstat(file.path.c_str(), &status);
    if (result == 0 && S_ISREG(status.st_mode)) footprints_.leave(status, log_.end());
    if (file.entered == world::Identity{}) footprints_.leave_creation();
  }
  if (std::exchange(changing_, false)) log_.touch();
}

void Journal::through_fifo(const world::File& file, std::int64_t count) {
  const std::string path = world::path_of_descriptor(file.descriptor());
  if (!path.starts_with('/')) return;
  note([&] {
    if (count > 0) fed_.insert(path);
    std::int64_t& own = in_fifos_[path];
    if (own + count < 0 && !drained_.contains(path)) {
      append({path, change::Drained{}});
      drained_.insert(path);
    }
    own = std::max<std::int64_t>(own + count, 0);
    if (own == 0) in_fifos_.erase(path);
  });
}

std::size_t Journal::links_kept(const world::File& file) {
  return std::ranges::count_if(log_.all_kept(), [&](const auto& entry) {
    return world::leads_to(entry.second, file.identity());
  });
}

void Journal::continue_from(const world::SavedWorld& saved) {
  const Lock lock{mutex_};
  for (const auto& [path, file] : saved.used) usage_.add(path, file.shared);
  for (const auto& [handle, channel] : saved.channels) {
    if (channel.kind == world::SavedChannel::Kind::stream) continue;
    if (channel.pipe) in_fifos_[channel.path] = std::ssize(channel.pipe->waiting);
    const bool read = channel.descriptor <= STDERR_FILENO || channel.offset > 0;
    if (channel.inherited && channel.kind == world::SavedChannel::Kind::named && read) {
      usage_.add(channel.path);
    }
  }
}

void Journal::add_used_files(world::SavedWorld& saved) {
  continue_from(saved);
  const Lock lock{mutex_};
  for (auto& [handle, channel] : saved.channels) {
    if (channel.pipe && fed_.contains(channel.path)) channel.writer_finished = true;
  }
  saved.used = usage_.survey();
}

}  // namespace twinvm::durable
