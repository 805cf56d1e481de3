#pragma once

#include <deque>

#include "world/host_world.h"
#include "world/shadow/notes.h"
#include "world/shadow/shadow.h"

namespace twinvm::world {

/// Gives a HostWorld the same handles as the primary's. It holds a file that both hosts see only by
/// its place in the tree, and opens it at the takeover. Of any other it has a copy of its own, on
/// which it makes the requests again.
class HostShadow final : public Shadow {
 public:
  /// Has the World adopt a booted guest's disks, or else its network. It may throw while another
  /// host holds them.
  using Devices = std::function<void(const SavedWorld&, bool disks)>;

  /// Without `devices` the guest is a program.
  HostShadow(HostWorld& host, Devices devices)
      : host_(host), handles_(host.handles_), devices_(std::move(devices)) {}

  void begin(ByteView description) override;
  void expect(const Request& request, ByteView note) override;
  void follow(const Request& request, const Reply& reply, ByteView note) override;
  std::string obstacle() override;
  void take_over() override;
  Reply settle(const Request& request) override;

 private:
  /// An open file of the primary's. Two handles may share one.
  struct Open {
    enum class Kind {
      shared,
      copy,
      stream,  ///< One that this process was started with takes its place.
      lost,
    };
    Kind kind = Kind::shared;
    std::string name;  ///< For the user.

    // Of a shared one.
    int flags = 0;
    std::int64_t offset = 0;
    bool at_end = false;     ///< Rather than at `offset`.
    bool lookalike = false;  ///< It is this host's own, as a system folder is.
    FilePtr opened;          ///< Since the takeover.

    // Of a stream.
    std::uint64_t sent = 0;
    std::deque<std::uint8_t> unsent;  ///< The last of those, which may not have left the primary.
    std::optional<Request> modes;

    bool used = false;  ///< Of a lost one: the guest has done more than inherit it.
  };
  using OpenPtr = std::shared_ptr<Open>;
  using Kind = Open::Kind;

  // beginning.cpp
  OpenPtr model(SavedChannel& saved) const;
  void seat_devices(bool disks);

  // following.cpp
  Open* find(Handle handle) const;
  bool is_on_copy(const Request& request) const;
  Reply repeat(const Request& request, const Reply& reply);
  void follow_open(const Request& request, const Reply& reply, ByteView note);
  void follow_entry(const Request& request);
  void follow_socket(const Request& request, const Reply& reply, ByteView note);
  void follow_handle(Open& open, const Request& request, const Reply& reply);
  void follow_shared(Open& open, const Request& request, const Reply& reply);
  void follow_stream(Open& open, const Request& request, const Reply& reply) const;
  void add(Handle handle, FilePtr file, Open open);
  void lose(Handle handle, const std::string& name, mode_t mode, const std::string& why);

  // takeover.cpp
  void reopen(Handle handle, Open& open);
  void continue_stream(Handle handle, Open& open);

  // settling.cpp
  Bytes observe(const Request& request) const;
  Reply settle_write(const Request& request);
  Reply settle_open(const Request& request);

  HostWorld& host_;
  Handles& handles_;
  Devices devices_;
  SavedWorld saved_devices_;
  std::map<Handle, OpenPtr> opens_;
  std::map<Handle, SavedSocket> sockets_;
  std::set<Handle> with_envelopes_;  ///< Sockets.

  std::ptrdiff_t backlog_ = 0;  ///< At most so many bytes waited for readers after the last write.

  // Of the request that is expected.
  WriteNote write_;
  Bytes observed_;
};

}  // namespace twinvm::world
