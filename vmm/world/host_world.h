#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "base/fd.h"
#include "world/clocks.h"
#include "world/doorbell.h"
#include "world/events.h"
#include "world/handles.h"
#include "world/host.h"
#include "world/output.h"
#include "world/process_facts.h"
#include "world/promised_bytes.h"
#include "world/reserved_ids.h"
#include "world/saving/saved.h"
#include "world/sockets/host_sockets.h"
#include "world/watches.h"

namespace twinvm {

namespace world {
class HostCaster;
class HostShadow;
}  // namespace world

/// The real host. It gives the guest every descriptor that is not close-on-exec, and takes up any
/// of 0, 1 and 2 that is closed, so make it before opening anything. Ignore SIGPIPE and SIGXFSZ.
class HostWorld final : public Host {
 public:
  struct Options {
    bool overlay = false;                           ///< Changes to files and disks stay in memory.
    std::optional<std::uint64_t> overlay_capacity;  ///< A quarter of the host's RAM if unset.
    bool reads_back = true;                         ///< See PromisedBytes.
  };

  explicit HostWorld(Options options);

  /// Gives a handle for what stands behind a booted guest's device: a disk, a console, or a tap or
  /// datagram socket, which drops the packets that it has no room for. Open a read-only disk with
  /// O_RDONLY.
  Handle adopt(Fd fd);

  /// The same for a disk's image, and its mirror if it has one.
  Handle adopt_disk(const world::FilePtr& image, const world::FilePtr& mirror = {});

  /// The files behind the disks that are qcow2 images, by their paths.
  std::map<std::string, world::FilePtr> qcow2_images();

  /// The bytes that confirmed requests have written to disks, or to an overlay on them.
  std::uint64_t written_to_disks();

  /// Whether a program has a connection to the outside.
  bool has_connections();

  /// The paths at which an overlay differs from the host's files, in order.
  std::vector<std::string> changed_in_overlay();

  /// Makes one file of an image and its mirror. If it is not set, the image serves as it is.
  std::function<world::FilePtr(const world::FilePtr& image, const world::FilePtr& mirror)>
      make_disk;

  /// Gets the path of a pipe that the guest is about to open, and may throw an Error to end the
  /// run.
  std::function<void(const std::string&)> before_opening_fifo;

  /// Hears of Op::alert, without waiting. Set it before the guest runs.
  std::function<void(const Request&)> on_alert;

  /// Answers Op::find_kernel, and may make requests meanwhile. Set it before the guest runs.
  std::function<Reply(const Request&)> on_kernel_request;

  /// Answers Op::mode, without waiting. Set it before the guest runs.
  std::function<std::int64_t(std::int64_t)> on_mode_request;

  /// Tells `listener` of each repair to guest data that is kept here, with the buffer's name. It
  /// must not call back. Data that cannot be repaired makes every later request throw a LostCopy.
  void on_repair(std::function<void(const char*)> listener);

  /// Tells `journal` of every change to the host's files from now on. Null stops that.
  void set_journal(world::Journal* journal);

  /// The state that the confirmed requests have led to. Throws an Error if some of them were lost.
  world::SavedWorld save(world::Attachments& attachments);

  /// Gives a new World the handles of a saved one, whose files must be as they were then. The same
  /// devices must have been adopted, in the same order. Throws an Error that names what is amiss.
  void resume(const world::SavedWorld& saved, const world::Resumption& resumption);

  /// The same for a guest that already has its devices and its console, and no other handle.
  void take_over(const world::SavedWorld& saved, const world::Resumption& resumption);

  /// Sets the clocks back to the save once more, just before the guest first reads them.
  void continue_clocks(const world::SavedWorld& saved);

  /// Gives slow readers a moment to take what they are owed. After it no request waits for them.
  void hurry_output();

  Reply carry_out(Request& request) override;
  std::optional<Reply> anticipate(const Request& request) override;
  void confirm(const Request& request) override;
  void retract() override;
  Instant own_time(Instant time) const override { return clocks_.own_time(time); }
  bool wait(const Wakeup& wakeup, Instant limit) override;
  void interrupt_wait() override;
  void post(OutsideEvent event) override;
  bool has_events() const override { return events_.waiting(); }
  void listen(std::function<void()> listener) override { events_.listen(std::move(listener)); }
  void finish(int exit_status) override;

 private:
  friend class world::HostCaster;
  friend class world::HostShadow;

  using Lock = std::unique_lock<std::mutex>;

  /// An anticipated request that is not confirmed yet.
  struct Anticipation {
    Reply reply;
    std::function<void()> undo;
    std::function<void(const Request&)> keep;  ///< Makes good a promise.
    world::Trace trace;
  };

  // host_world.cpp
  Reply perform(const Request& request);
  Reply perform_on_nothing(const Request& request, int replicas);
  Reply perform_on_handle(const world::ChannelPtr& channel, const Request& request);
  void provoke_request();
  void hold_behind_output(Lock& lock, Request& request);
  void await_earlier_output(Lock& lock);
  void await_last_output(Lock& lock, int exit_status);

  // anticipation.cpp
  std::optional<Anticipation> try_early(const Request& request);
  std::optional<Anticipation> try_on_nothing(const Request& request);
  std::optional<Anticipation> try_on_socket(const Request& request);
  std::optional<Anticipation> try_on_place(const Request& request);
  std::optional<Anticipation> try_on_handle(const world::ChannelPtr& channel,
                                            const Request& request);
  std::optional<Anticipation> try_write(const world::ChannelPtr& channel, const Request& request);
  std::optional<Anticipation> try_close(const world::ChannelPtr& channel, Handle handle);
  Anticipation closed_on_retraction(Reply opened);

  const ProcessFacts process_facts_ = world::gather_process_facts();
  std::mutex mutex_;  ///< Guards the handles, the output and what is unconfirmed.
  world::Custody custody_;
  world::Handles handles_;
  const bool overlaid_;
  const bool reads_back_;
  world::HostSockets sockets_{handles_, custody_, !overlaid_};
  world::ReservedIds ids_;
  world::Watches watches_;
  world::Doorbell changed_;
  world::Events events_;
  world::Clocks clocks_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<Instant> patience_ = kNever;  ///< A terminating signal brings it near.
  world::Output output_{mutex_, changed_, custody_, [this] { provoke_request(); }};
  std::deque<Anticipation> unconfirmed_;
  world::PromisedBytes promised_;
  std::vector<Handle> disks_;
};

}  // namespace twinvm
