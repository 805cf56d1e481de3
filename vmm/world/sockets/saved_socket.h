#pragma once

#include <optional>
#include <string>
#include <vector>

#include "world/file.h"

namespace twinvm::world {

/// What it takes to make one of the host's sockets again, unless it has a connection.
struct SavedSocket {
  struct Option {
    int level = 0;
    int name = 0;
    Bytes value;

    bool operator==(const Option&) const = default;
    void serialize(auto& archive) { archive(level, name, value); }
  };

  int domain = 0;
  int type = 0;
  int protocol = 0;
  std::vector<Option> options;
  Bytes name;
  std::string path;  ///< If that is in the file system.
  Identity identity;
  mode_t mode = 0;
  std::optional<int> backlog;
  Bytes peer;  ///< Of packets.

  void serialize(auto& archive) {
    archive(domain, type, protocol, options, name, path, identity, mode, backlog, peer);
  }
};

}  // namespace twinvm::world
