#pragma once

#include "world/saving/saved.h"

// What a HostCaster tells a HostShadow.

namespace twinvm::world {

struct Description {
  SavedWorld world;
  Attachments::Blocks blocks;

  void serialize(auto& archive) { archive(world, blocks); }
};

/// Comes before a write. After it comes the number of bytes that wait for slow readers.
struct WriteNote {
  std::int64_t offset = 0;  ///< In a file, where it will start.
  bool appends = false;     ///< It goes to the end of the file, wherever others have left that.
};

/// Comes after an open.
struct OpenNote {
  Identity identity;  ///< As the guest knows it.
  ino_t inode = 0;
  Stamp stamp;
};

constexpr bool is_write(Op op) { return op == Op::write || op == Op::write_at; }

/// After these comes the SavedSocket, unless the socket has a connection.
constexpr bool sets_up_socket(Op op) {
  return op == Op::make_socket || op == Op::bind || op == Op::listen || op == Op::connect ||
         op == Op::set_option;
}

}  // namespace twinvm::world
