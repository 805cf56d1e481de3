#pragma once

#include <dirent.h>

#include <cstddef>
#include <string>
#include <vector>

#include "world/request.h"

namespace twinvm::world {

/// An entry of a directory that the host does not list.
struct Listed {
  std::int64_t position = 0;  ///< Ascending within a directory.
  std::string name;
  ino_t inode = 0;
  mode_t type = 0;

  void serialize(auto& archive) { archive(position, name, inode, type); }
};

/// Answers as getdents64 would, from `offset` on, and advances that.
Reply list_from(const std::vector<Listed>& entries, std::int64_t& offset, std::size_t size);

}  // namespace twinvm::world
