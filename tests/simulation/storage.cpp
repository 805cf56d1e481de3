#include "simulation/storage.h"

namespace twinvm::simulation {

void SharedStorage::change(Party party, Handle handle, const std::function<void(Traffic&)>& edit) {
  if (!troubles.step(party, party == Party::standby)) return;
  if (party != writer) violated("two hosts have written");
  Traffic& own = traffic.at(cpu_of(handle));
  edit(own);
  own.check_against(expected.at(cpu_of(handle)));
  last_write_lands = host().now() + dice.spread(1us, dice.chance(0.05) ? longest_write : 100us);
  host().wait(nullptr, last_write_lands);
  troubles.step(party);
}

void SharedStorage::write(Party party, Handle handle, ByteView bytes) {
  const std::size_t half = dice.below(bytes.size() + 1);
  for (const ByteView part : {bytes.first(half), bytes.subspan(half)}) {
    change(party, handle,
           [&](Traffic& own) { own.output.insert(own.output.end(), part.begin(), part.end()); });
  }
}

void SharedStorage::add_effect(Party party, Handle handle, const Bytes& effect) {
  change(party, handle, [&](Traffic& own) { own.effects.push_back(effect); });
}

bool SharedStorage::is_complete() const {
  return std::ranges::equal(traffic, expected, [](const Traffic& one, const Traffic& other) {
    return one.output == other.output && one.effects == other.effects;
  });
}

Mount::Mount(SharedStorage& storage, Party party, ToyWorld& world)
    : storage_(storage), party_(party), world_(world) {
  world.on_effect = [this](const Request& request, std::int64_t count) {
    if (count < 0) return;
    if (request.op == Op::make_node) storage_.add_effect(party_, request.handle, request.data);
    if (request.op == Op::write)
      storage_.write(party_, request.handle, ByteView{request.data}.first(count));
  };
}

// ---- Pacts

standby::Pact Mount::open() {
  const standby::Pact pact = ++storage_.pacts_made;
  if (storage_.troubles.step(party_)) storage_.pacts[pact];
  return pact;
}

bool Mount::is_open(standby::Pact pact) {
  return storage_.pacts.contains(pact) && !storage_.pacts[pact];
}

bool Mount::claim(standby::Pact pact, Party party) {
  step_of_takeover();
  host().wait(nullptr, storage_.troubles.arbiter_answers);
  if (!step_of_takeover()) return false;
  if (!storage_.pacts.contains(pact)) violated("a pact is claimed that has been forgotten");
  std::optional<Party>& winner = storage_.pacts[pact];
  if (!winner) winner = party;
  const bool won = parted_ = winner == party;
  ++storage_.marks[fmt::format("claim: {} {}", party == Party::primary ? "primary" : "standby",
                               won ? "wins" : "loses")];
  step_of_takeover();
  return won;
}

void Mount::forget(standby::Pact pact) {
  if (!storage_.troubles.step(party_)) return;
  parted_ = true;
  if (storage_.pacts[pact] != Party::standby) storage_.pacts.erase(pact);
}

// ---- The standby's World

void Mount::follow(const Request& request, const Reply& reply, ByteView /*note*/) {
  world_.keep(request, reply.result);
}

void Mount::take_over() {
  if (!step_of_takeover()) return;
  if (host().now() < storage_.last_write_lands) violated("a write was under way at the takeover");
  storage_.writer = party_;
}

Reply Mount::settle(const Request& request) {
  const Traffic& known = world_.traffic.at(cpu_of(request.handle));
  const Traffic& found = storage_.traffic.at(cpu_of(request.handle));
  const bool writes = request.op == Op::write;
  Reply reply =
      writes ? Reply{std::ssize(request.data)} : Reply{0, copy_of(bytes_of(known.effects.size()))};
  if (step_of_takeover()) {
    const std::size_t whole = writes ? request.data.size() : 1;
    const std::size_t done = writes ? found.output.size() - known.output.size()
                                    : found.effects.size() - known.effects.size();
    if (done > whole) violated("the primary has done what its standby had not heard of");
    ++storage_.marks[done == 0       ? "settled: not begun"
                     : done == whole ? "settled: done"
                                     : "settled: half done"];
    if (writes) storage_.write(party_, request.handle, ByteView{request.data}.subspan(done));
    if (!writes && done == 0) storage_.add_effect(party_, request.handle, request.data);
  }
  world_.keep(request, reply.result);
  return reply;
}

}  // namespace twinvm::simulation
