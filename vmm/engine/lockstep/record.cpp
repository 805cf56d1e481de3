#include "engine/lockstep/record.h"

#include <fmt/core.h>

#include "base/overloaded.h"

namespace twinvm {
namespace {

Checksum checksum_of(std::int64_t result, Checksum data) {
  return checksum(bytes_of(result), data);
}

Checksum cause_of(const cpu::Exit& exit) {
  const auto access = [&](std::uint64_t where, bool write, ByteView data) {
    const std::array<std::uint64_t, 4> shape{exit.index(), where, write ? 1U : 0U, data.size()};
    return checksum(write ? data : ByteView{}, checksum(bytes_of(shape)));
  };
  return std::visit(Overloaded{[&](const cpu::PortAccess& port) {
                                 return access(port.port, port.write, port.data);
                               },
                               [&](const cpu::MemoryAccess& memory) {
                                 return access(memory.address.value, memory.write, memory.data);
                               },
                               [&](const auto& /*other*/) { return access(0, false, {}); }},
                    exit);
}

[[noreturn]] void diverge(std::string_view step) {
  throw Divergence{fmt::format("only one replica {}", step)};
}

}  // namespace

void Record::Call::set_reply(Reply answer) {
  sum = checksum_of(answer.result, answer.sum ? *answer.sum : checksum(answer.data));
  reply = std::move(answer);
}

const Reply& Record::Call::verified_reply() const {
  if (!reply || checksum_of(reply->result, checksum(reply->data)) != sum)
    throw Divergence{"a log record is damaged"};
  return *reply;
}

std::size_t Record::size() const {
  const auto* call = std::get_if<Call>(&body);
  if (call == nullptr) return sizeof(Record);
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
  return {std::visit(Overloaded{copy_checkpoint, copy}, body), leader_time, confirmed, given};
}

Record::Exit fingerprint(Replica& replica, const cpu::Exit& exit) {
  const Checksum cause = cause_of(exit);
  const auto* port = std::get_if<cpu::PortAccess>(&exit);
  const auto regs = port != nullptr && port->write
                        ? replica.platform().registers_at_exit(replica.turn().value())
                        : std::nullopt;
  return {regs.value_or(replica.vcpu().regs()), cause};
}

void handle(Replica& replica, const Record::Exit& logged, const cpu::Exit& exit) {
  if (logged.inserted) {
    replica.platform().handle(replica.turn().value(), exit);
  } else {
    replica.handle(exit);
  }
}

void expect_exit(const Record& record, const Record::Exit& exit) {
  const auto* logged = std::get_if<Record::Exit>(&record.body);
  if (logged == nullptr) diverge(fmt::format("exited at {:#x}", exit.regs.rip));
  std::string what = cpu::difference(logged->regs, exit.regs);
  if (what.empty() && logged->cause != exit.cause) what = "the cause";
  if (!what.empty()) {
    throw Divergence{fmt::format("{} differs at the exit at {:#x}", what, logged->regs.rip)};
  }
}

void expect_call(const Record& record, const Request& request) {
  const auto* logged = std::get_if<Record::Call>(&record.body);
  if (logged == nullptr) diverge("made a request");
  if (logged->request == request) return;
  const bool data = logged->request.data != request.data;
  throw Divergence{fmt::format("the {} of a request differs", data ? "data" : "form")};
}

void follow(const Record& record, Replica& replica, const std::function<void()>& matched) {
  if (const auto* idle = std::get_if<Record::Idle>(&record.body)) {
    if (replica.turn()) diverge("went idle");
    if (replica.platform().wakeup() != idle->wakeup) diverge("waits for that time or handle");
    matched();
  } else if (const auto* rewrite = std::get_if<Record::Rewrite>(&record.body)) {
    const ByteSpan code = replica.memory().edit(rewrite->address, rewrite->trap.size());
    if (code.empty()) diverge("has that code");
    replica.platform().note_trap(rewrite->address, rewrite->trap);
    copy_bytes(rewrite->trap, code);
    matched();
  } else if (std::holds_alternative<Record::Attend>(record.body)) {
    if (replica.platform().outcome()) diverge("ended");
    matched();
    replica.attend();
  } else {
    diverge("made a request");
  }
}

}  // namespace twinvm
