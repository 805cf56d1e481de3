#include "durable/rewind.h"

#include "base/finally.h"
#include "durable/journal/undo.h"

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

}  // namespace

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
                                     fell_back || !checkpoint.header.last};
  Undo undo{log, checkpoint.header.journal, options.accepted};
  // As far as possible, a refusal comes before anything is changed.
  for (const auto& [handle, channel] : checkpoint.world.channels) {
    const bool by_name =
        channel.kind == SavedChannel::Kind::named || channel.kind == SavedChannel::Kind::device;
    if (by_name && channel.stamp && channel.descriptor <= STDERR_FILENO &&
        !undo.touches(channel.path)) {
      world::verify_stamp(channel.path, *channel.stamp, resumption);
    }
  }

  directory.set_ending(std::nullopt);
  directory.disown_after(checkpoint.header.number);
  std::ranges::move(undo.run(directory.path()), std::back_inserter(notes));
  host.resume(checkpoint.world, resumption);
}

}  // namespace twinvm::durable
