#pragma once

#include <map>

#include "world/file.h"

namespace twinvm::world {

/// Lets the files of a resumed guest keep the device and inode numbers that it knows them by. No
/// two files ever get the same.
class Aliases {
 public:
  void add(Identity real, Identity known);
  Identity known_as(Identity real) const;

  /// Corrects the reply to stat or extended_stat.
  void apply(Op op, Reply& reply) const;

 private:
  std::map<Identity, Identity> known_;
};

}  // namespace twinvm::world
