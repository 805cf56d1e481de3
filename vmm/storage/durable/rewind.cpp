#include "storage/durable/rewind.h"

#include "base/finally.h"
#include "storage/durable/journal/undo.h"
#include "storage/durable/usage.h"
#include "world/disk/disk.h"

namespace twinvm::durable {
namespace {

using world::SavedChannel;

[[noreturn]] void refuse_ended(const Directory& directory, const world::SavedWorld& world,
                               int exit_status) {
  const std::string ended = fmt::format(
      "the guest of {} has already ended, with status {}; --again repeats what followed its last "
      "checkpoint",
      directory.path().native(), exit_status);
  for (const auto& [handle, channel] : world.channels) {
    std::error_code error;
    if (channel.kind == SavedChannel::Kind::output && channel.sent > 0 &&
        std::filesystem::is_empty(channel.path, error)) {
      fail("{} has been emptied, and {}", channel.path, ended);
    }
  }
  throw Error{ended, exit_status};
}

/// Nothing records when one was last written.
void refuse_block_device(const std::string& path, const SavedChannel& channel,
                         const world::Resumption& resumption) {
  std::error_code ignored;
  const bool unused = (channel.flags & O_PATH) != 0 || channel.kind == SavedChannel::Kind::stream;
  if (unused || !std::filesystem::is_block_file(path, ignored) || resumption.accepts(path)) return;
  fail(
      "there is no telling whether someone else has changed the block device {} since the "
      "checkpoint. If nobody has, name it with --accept-changed",
      path);
}

}  // namespace

std::set<std::string> stale_copies(const world::SavedWorld& saved) {
  std::set<std::string> stale;
  for (const auto& [handle, channel] : saved.channels) {
    if (!channel.mirror || channel.mirror->path.empty()) continue;
    if (ras::Disk::is_survivor(channel.path)) {
      stale.insert(channel.mirror->path);
    } else if (ras::Disk::is_survivor(channel.mirror->path)) {
      stale.insert(channel.path);
    }
  }
  return stale;
}

void rewind(const Directory& directory, const Chain& chain, ChangeLog& log, HostWorld& host,
            const RewindOptions& options) {
  const Checkpoint& checkpoint = chain.last();
  if (const auto exit_status = directory.ending(); exit_status && !options.again) {
    refuse_ended(directory, checkpoint.world, *exit_status);
  }
  // These come last, since standard error may be among the files that are cut.
  std::vector<std::string> notes = chain.complaints();
  const Finally tell{[&] { std::ranges::for_each(notes, say); }};

  const bool fell_back = !notes.empty();
  const world::Resumption resumption{chain.attachments(), options.accepted,
                                     fell_back || !checkpoint.header.last,
                                     checkpoint.origin->booted};
  const std::set<std::string> stale = stale_copies(checkpoint.world);
  Undo undo{log, checkpoint.header.journal, options.accepted, stale};
  // As far as possible, a refusal comes before anything is changed.
  std::set<std::string> verified;
  const auto is_final = [&](const std::string& path) {
    std::error_code error;
    const auto links = std::filesystem::hard_link_count(path, error);
    return !undo.touches(path) && (error || links == 1 || undo.is_empty());
  };
  for (const auto& [handle, channel] : checkpoint.world.channels) {
    refuse_block_device(channel.path, channel, resumption);
    if (channel.mirror) refuse_block_device(channel.mirror->path, channel, resumption);
    const bool by_name =
        channel.kind == SavedChannel::Kind::named || channel.kind == SavedChannel::Kind::device;
    if (by_name && channel.stamp && channel.descriptor <= STDERR_FILENO &&
        !stale.contains(channel.path) && is_final(channel.path)) {
      world::verify_stamp(channel.path, *channel.stamp, resumption);
    }
  }
  verify_used(checkpoint.world, resumption, [&](const std::string& path) {
    return is_final(path) && verified.insert(path).second;
  });

  directory.set_ending(std::nullopt);
  directory.disown_after(checkpoint.header.number);
  std::ranges::move(undo.run(directory.path(), host.qcow2_images()), std::back_inserter(notes));
  verify_used(checkpoint.world, resumption,
              [&](const std::string& path) { return !verified.contains(path); });
  host.resume(checkpoint.world, resumption);
}

}  // namespace twinvm::durable
