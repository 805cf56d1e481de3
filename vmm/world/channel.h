#pragma once

#include <memory>
#include <optional>
#include <string>

#include "world/file.h"
#include "world/journal.h"
#include "world/overlay/locks.h"
#include "world/stream.h"

namespace twinvm::world {

/// What a Handle names: a file, and what the World remembers of its use.
struct Channel {
  FilePtr file;
  std::optional<Stream> stream;  ///< Unset for a file, disk or directory.
  bool device = false;           ///< It stands behind one of a booted guest's devices.
  int inherited_as = -1;         ///< The descriptor by which TwinVM got it.

  int opened_with = -1;  ///< The flags, if a request opened it.

  std::uint64_t room = 0;  ///< Bytes that can be promised before the free space is looked at again.
  bool written = false;    ///< A write has succeeded, so the next can be promised.
  bool closing = false;    ///< Its closing has been promised.

  int failure = 0;    ///< The errno of a promised write that was lost. It is never cleared.
  bool told = false;  ///< A later write has reported that failure.

  // What it takes to open it again for a resumed guest.
  Journal* journal = nullptr;
  std::shared_ptr<Copied> copied;  ///< What is behind a disk, even under an overlay.
  mutable bool hung_up = false;    ///< An earlier save found that its pipe had lost its writer.
  bool controlled = false;         ///< The guest may have set a terminal's modes through it.
  std::uint64_t sent = 0;          ///< Bytes, those in the backlog included.
  int file_lock = 0;               ///< LOCK_SH or LOCK_EX, if it has one.
  Locks range_locks;               ///< Those that were taken through it.
  bool continued = false;  ///< It holds only the rest of an earlier file, so it cannot seek.

  bool is(Stream::Kind kind) const { return stream && stream->kind() == kind; }

  /// For the user.
  std::string name() const;

  /// Passes a request on to the file, and first to the journal.
  Reply perform(const Request& request);

  /// Takes input. `taken` is for `put_back`: a packet may be longer than the reply.
  Reply read(const Request& request, Reply* taken = nullptr);

  /// Serves write or write_at, as far as that is possible without blocking.
  std::int64_t write(const Request& request);

  /// Writes what fits now to the stream.
  std::int64_t send(ByteView bytes);
};

using ChannelPtr = std::shared_ptr<Channel>;

}  // namespace twinvm::world
