#include "engine/lockstep/leader_world.h"

#include <algorithm>

namespace twinvm {

Reply LeaderWorld::call(Request request) {
  if (const Record* record = scripted()) {
    expect_call(*record, request);
    Reply reply = std::get<Record::Call>(record->body).verified_reply();
    replay();
    return reply;
  }

  shared_.log.check();
  Record::Call call{std::move(request)};
  if (std::optional<Reply> reply = shared_.host.anticipate(call.request)) {
    call.anticipated = true;
    call.set_reply(*reply);
    publish({std::move(call)});
    return std::move(*reply);
  }

  Record& effect = publish({std::move(call)});
  shared_.log.await_all_matched();
  Reply reply = shared_.host.call(std::get<Record::Call>(effect.body).request);
  epoch_bytes_ += reply.data.size();
  shared_.log.answer(effect, reply);
  return reply;
}

void LeaderWorld::replay() {
  publish(std::move(shared_.script.front()));
  shared_.script.pop_front();
}

Record& LeaderWorld::publish(Record record) {
  epoch_bytes_ += record.size();
  return shared_.log.publish(std::move(record));
}

void LeaderWorld::serve(Replica& replica, const cpu::Exit& exit, Duration leader_time) {
  Record::Exit logged = fingerprint(replica, exit);
  if (scripted() != nullptr && (is_new_trap(logged, exit) || is_new_store_trap(replica, logged))) {
    logged.inserted = inserting_ = true;
  }
  if (Record* record = scripted()) {
    expect_exit(*record, logged);
    logged = std::get<Record::Exit>(record->body);
    record->leader_time = leader_time;
    replay();
  } else {
    publish({logged, leader_time});
  }
  handle(replica, logged, exit);
  inserting_ = false;
}

/// Whether this is the trap of a cured instruction, which made no exit when the script was logged.
bool LeaderWorld::is_new_trap(const Record::Exit& logged, const cpu::Exit& exit) {
  const auto* port = std::get_if<cpu::PortAccess>(&exit);
  const auto* next = std::get_if<Record::Exit>(&scripted()->body);
  if (port == nullptr || !x86::trap_at_port(port->port)) return false;
  if (next != nullptr && next->regs.rip == logged.regs.rip) return false;
  const VirtualAddress rip{logged.regs.rip};
  return shared_.cured.contains(rip) || shared_.cured.contains(rip - x86::kTrapOutSize);
}

bool LeaderWorld::is_new_store_trap(Replica& replica, const Record::Exit& logged) {
  const auto* next = std::get_if<Record::Exit>(&scripted()->body);
  if (next != nullptr && cpu::difference(next->regs, logged.regs).empty()) return false;
  const auto address = replica.platform().invalid_instruction(replica.turn().value());
  return address && std::ranges::count(shared_.state_stores, *address, &StateStore::address) != 0;
}

}  // namespace twinvm
