#include "engine/lockstep/record.h"

#include "base/overloaded.h"

namespace twinvm {
namespace {

Checksum cause_of(const cpu::Exit& exit) {
  const auto access = [&](std::uint64_t where, bool write, ByteView data) {
    const std::array<std::uint64_t, 4> shape{exit.index(), where, write ? 1U : 0U, data.size()};
    return checksum(write ? data : ByteView{}, checksum(bytes_of(shape)));
  };
  if (const auto* port = std::get_if<cpu::PortAccess>(&exit)) {
    return access(port->port, port->write, port->data);
  }
  const auto* memory = std::get_if<cpu::MemoryAccess>(&exit);
  if (memory == nullptr) return access(0, false, {});
  return access(memory->address.value, memory->write, memory->data);
}

}  // namespace

Record::Exit Record::Exit::of(Replica& replica, const cpu::Exit& exit) {
  const auto* port = std::get_if<cpu::PortAccess>(&exit);
  const Checksum cause = cause_of(exit);
  const auto regs = port != nullptr && port->write
                        ? replica.platform().registers_at_exit(replica.turn().value())
                        : std::nullopt;
  return {regs.value_or(replica.vcpu().regs()), cause};
}

void Record::Call::set_reply(Reply answer) {
  sum = checksum(bytes_of(answer.result), answer.sum ? *answer.sum : checksum(answer.data));
  reply = std::move(answer);
  reply->sum.reset();  // A platform may change its copy.
}

Reply Record::Call::verified_reply() const {
  Reply copy = reply.value_or(Reply{});
  if (!reply || checksum(bytes_of(copy.result), checksum(copy.data)) != sum) {
    throw Divergence{"a log record is damaged", Divergence::Kind::damaged_log};
  }
  return copy;
}

const Target* Record::target() const {
  return is_checkpoint() ? std::get<Checkpoint>(body).target.get() : nullptr;
}

std::size_t Record::size() const {
  const auto* call = std::get_if<Call>(&body);
  if (call == nullptr)
    return sizeof(Record) + (target() != nullptr ? target()->hot_pages.size() * kPageSize : 0);
  return sizeof(Record) + call->request.path.size() + call->request.data.size() +
         (call->reply ? call->reply->data.size() : 0);
}

Record Record::clone() const {
  using Body = decltype(body);
  const auto copy_checkpoint = [](const Checkpoint& old) -> Body {
    return Checkpoint{.target = old.target ? std::make_unique<Target>(*old.target) : nullptr,
                      .digest = old.digest,
                      .state_sum = old.state_sum};
  };
  const auto copy = [](const auto& step) -> Body { return step; };
  return {std::visit(Overloaded{copy_checkpoint, copy}, body), leader_time, confirmed, given, fed};
}

}  // namespace twinvm
