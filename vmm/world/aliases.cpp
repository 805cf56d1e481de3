#include "world/aliases.h"

#include <sys/sysmacros.h>

namespace twinvm::world {

void Aliases::add(Identity real, Identity known) {
  if (known_as(real) == known) return;
  // Whichever file would go by those numbers takes this one's in exchange.
  Identity holder = known;
  while (known_as(holder) != known) holder = known_as(holder);
  known_.insert_or_assign(holder, known_as(real));
  known_.insert_or_assign(real, known);
}

Identity Aliases::known_as(Identity real) const {
  const auto found = known_.find(real);
  return found == known_.end() ? real : found->second;
}

void Aliases::apply(Op op, Reply& reply) const {
  if (known_.empty() || reply.result < 0) return;
  if (op == Op::stat) {
    auto status = load<struct stat>(reply.data);
    const Identity known = known_as(identity_of(status));
    status.st_dev = known.device;
    status.st_ino = known.inode;
    store(reply.data, 0, status);
  } else if (op == Op::extended_stat) {
    auto status = load<struct statx>(reply.data);
    const Identity known =
        known_as({makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino});
    status.stx_dev_major = major(known.device);
    status.stx_dev_minor = minor(known.device);
    status.stx_ino = known.inode;
    store(reply.data, 0, status);
  }
}

}  // namespace twinvm::world
