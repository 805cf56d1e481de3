#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/format/serial.h"
#include "simulation/run.h"
#include "simulation/troubles.h"
#include "simulation/world.h"
#include "world/shadow/shadow.h"

namespace twinvm::simulation {

/// What both hosts see: the guest's output, and the pacts. It is also the checker that each effect
/// comes once, and that there are never two writers.
struct SharedStorage {
  Dice& dice;
  Troubles& troubles;
  Marks& marks;
  const std::vector<Traffic>& expected;
  Duration longest_write;

  std::vector<Traffic> traffic{expected.size()};
  Party writer = Party::primary;
  Instant last_write_lands;
  standby::Pact pacts_made = 0;
  std::map<standby::Pact, std::optional<Party>> pacts;

  /// Does nothing for a host that is dead, and a part for one that dies in the middle.
  void write(Party party, Handle handle, ByteView bytes);
  void add_effect(Party party, Handle handle, const Bytes& effect);
  bool is_complete() const;

 private:
  void change(Party party, Handle handle, const std::function<void(Traffic&)>& edit);
};

/// One host's view of that storage, and its World's part in the protocol.
class Mount final : public standby::Arbiter, public world::Caster, public world::Shadow {
 public:
  /// From now on the world's effects go to the storage.
  Mount(SharedStorage& storage, Party party, ToyWorld& world);
  Mount(const Mount&) = delete;
  Mount& operator=(const Mount&) = delete;

  /// Whether this host has claimed a pact, or has ended one.
  bool has_parted() const { return parted_; }

  standby::Pact open() override;
  bool is_open(standby::Pact pact) override;
  bool claim(standby::Pact pact, Party party) override;
  void forget(standby::Pact pact) override;

  Bytes describe() override { return serialise(world_.traffic); }
  Bytes before(const Request& /*request*/) override { return {}; }
  Bytes after(const Request& /*request*/, const Reply& /*reply*/) override { return {}; }

  void begin(ByteView description) override { deserialise(description, world_.traffic); }
  void expect(const Request& /*request*/, ByteView /*note*/) override {}
  void follow(const Request& request, const Reply& reply, ByteView note) override;
  std::string obstacle() override { return {}; }
  void take_over() override;
  Reply settle(const Request& request) override;

 private:
  bool step_of_takeover() { return storage_.troubles.step(party_, true); }

  SharedStorage& storage_;
  Party party_;
  ToyWorld& world_;
  bool parted_ = false;
};

}  // namespace twinvm::simulation
