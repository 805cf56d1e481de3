#pragma once

#include "world/host_world.h"
#include "world/shadow/shadow.h"

namespace twinvm::world {

class HostCaster final : public Caster {
 public:
  explicit HostCaster(HostWorld& host) : host_(host) {}

  Bytes describe() override;
  Bytes before(const Request& request) override;
  Bytes after(const Request& request, const Reply& reply) override;

 private:
  void write_through(Channel& channel);

  HostWorld& host_;
  std::map<dev_t, bool> remote_;
};

}  // namespace twinvm::world
