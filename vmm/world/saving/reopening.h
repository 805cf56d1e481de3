#pragma once

#include "base/error.h"
#include "world/handles.h"
#include "world/overlay/tree.h"
#include "world/saving/saved.h"

namespace twinvm::world {

/// Fills a new table of Handles from a saved World.
class Reopening {
 public:
  /// Restores the overlay, if there is one.
  Reopening(Handles& handles, Custody& custody, const SavedWorld& saved,
            const Resumption& resumption);

  /// Replaces the table, and then tells the user what did not carry over as it was.
  void run();

  /// Where output goes that was waiting for a reader. Null if nowhere.
  ChannelPtr channel_for(const Unsent& unsent) const;

 private:
  using Kind = SavedChannel::Kind;

  /// Says why the guest cannot have a descriptor again, which matters only if it uses that.
  struct Unavailable : Error {
    using Error::Error;
  };

  // reopening.cpp
  void restore(Handle handle, const SavedChannel& saved);
  FilePtr reopen(const SavedChannel& saved);
  FilePtr reopen_overlaid(const SavedChannel& saved);
  Fd reopen_named(const SavedChannel& saved, int flags) const;
  void restore_stream(Channel& channel, const SavedChannel& saved);
  void restore_position(File& file, const SavedChannel& saved) const;
  ChannelPtr next_device(const SavedChannel& saved);
  void take_locks(Channel& channel, const SavedChannel& saved);

  // remaking.cpp
  Fd remake(const SavedChannel& saved);
  void inspect_fifo(const SavedChannel& saved);
  void finish_remaking();
  bool has_ended(const SavedChannel& saved) const;
  bool guest_writes(const SavedChannel& saved) const;
  bool lost_writer(const SavedChannel& saved) const;

  // inherited.cpp
  Fd reopen_stream(const SavedChannel& saved);
  Fd reopen_output(const SavedChannel& saved);
  void verify_output(const SavedChannel& saved, bool redirected) const;
  Fd twin_of(const SavedChannel& saved) const;
  bool is_redirected_to(const SavedChannel& saved) const;
  bool is_redirected_elsewhere(const SavedChannel& saved) const;

  Handles& handles_;
  Custody& custody_;
  const SavedWorld& saved_;
  const Resumption& resumption_;
  Tree* tree_ = nullptr;
  std::vector<NodePtr> nodes_;
  std::map<int, ChannelPtr> inherited_;  ///< By this process.
  std::deque<ChannelPtr> devices_;
  std::map<Identity, std::pair<Fd, const SavedChannel*>> remade_;
  /// A reader of each pipe, and what it is to be filled from, if anything.
  std::map<Identity, std::pair<Fd, const SavedChannel*>> refills_;
  std::vector<std::string> notes_;
};

}  // namespace twinvm::world
