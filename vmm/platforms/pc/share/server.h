#pragma once

#include <linux/fuse.h>

#include <cerrno>

#include "devices/backends.h"
#include "platforms/pc/configuration.h"
#include "platforms/pc/share/nodes.h"
#include "world/world.h"

namespace twinvm::pc::share {

/// What a PC remembers of one shared folder.
struct Session {
  Handle root = Handle::none;
  Nodes nodes;
  std::map<Handle, NodeId> open;  ///< The guest may name no other handle.

  void serialize(auto& archive) { archive(root, nodes, open); }
};

/// Throws an Error if the folder cannot be opened.
Session begin_session(const SharedFolder& folder, World& world);

/// Turns FUSE requests into requests to the World. The guest's kernel is not trusted: every path
/// stays below the root and follows no symbolic link, and only files and folders are opened.
class Server : public devices::FileServer {
 public:
  Server(const SharedFolder& folder, Session& session, World& world)
      : folder_(folder), session_(session), world_(world) {}

  Bytes answer(ByteView request, std::size_t room) override;

 private:
  /// Ends the request in hand with an errno.
  struct Refusal {
    int error;
  };

  // ---- server.cpp: the protocol
  Bytes dispatch();
  Bytes begin();
  void close_all();
  void forget();

  template <Plain T>
  T take() {
    if (rest_.size() < sizeof(T)) throw Refusal{EINVAL};
    return load<T>(std::exchange(rest_, rest_.subspan(sizeof(T))));
  }
  std::string take_text();
  std::string take_name();

  Reply ask(Request request);
  Handle place_of(NodeId node);
  Handle opened(std::uint64_t handle) const;
  struct stat status_of(Handle handle, const std::string& name = {});
  void require_writable() const;

  // ---- entries.cpp: names and attributes
  Bytes look_up(Handle folder, const std::string& name);
  Bytes attributes(Handle file);
  Bytes set_attributes();
  Bytes make(Op op, std::int64_t mode);
  Bytes link();
  Bytes remove(int flags);
  Bytes rename(NodeId to, unsigned flags);
  Bytes describe_file_system();

  // ---- contents.cpp: open files and folders
  Handle open_again(Handle place, int flags);
  Bytes keep_open(Handle handle, NodeId node);
  Bytes create();
  Bytes read();
  Bytes write();
  Bytes list();
  Bytes release();

  const SharedFolder& folder_;
  Session& session_;
  World& world_;

  // Of the request in hand.
  fuse_in_header header_{};
  ByteView rest_;
  std::size_t room_ = 0;
  std::vector<Handle> borrowed_;  ///< They are closed when it is over.
};

}  // namespace twinvm::pc::share
