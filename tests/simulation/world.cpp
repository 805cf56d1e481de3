#include "simulation/world.h"

#include <algorithm>
#include <cerrno>

#include "simulation/scheduler.h"

namespace twinvm::simulation {
void Traffic::check_against(const Traffic& expected) const {
  const auto begins = [](const auto& whole, const auto& start) {
    return std::ranges::mismatch(start, whole).in1 == start.end();
  };
  if (!begins(expected.output, output)) violated("a wrong byte has left the machine");
  if (!begins(expected.effects, effects)) violated("an effect is wrong, or came twice");
}

ToyWorld::ToyWorld(Dice& dice, const ToyGuest& guest, Temper temper,
                   const std::vector<Traffic>* expected)
    : traffic(guest.programs.size()),
      dice_(dice),
      guest_(guest),
      temper_(temper),
      expected_(expected),
      input_resumes_(guest.programs.size()) {}

Reply ToyWorld::carry_out(Request& request) {
  if (!promises_.empty()) violated("an effect has overtaken a request before it");
  host().tick();
  Reply reply = look(request);
  keep(request, reply.result);
  on_effect(request, reply.result);
  on_reply(reply, false);
  return reply;
}

std::optional<Reply> ToyWorld::anticipate(const Request& request) {
  host().tick();
  if (request.op == Op::make_node) return std::nullopt;
  if (request.op == Op::write && dice_.chance(temper_.slow_writes)) return std::nullopt;
  Reply reply = look(request);
  promises_.push_back({request, reply.result});
  on_reply(reply, true);
  return reply;
}

void ToyWorld::confirm(const Request& request) {
  host().tick();
  if (promises_.empty()) violated("a request was confirmed that was never made, or twice");
  if (promises_.front().request.op != request.op) violated("another request was confirmed");
  const std::int64_t count = promises_.front().count;
  keep(request, count);
  promises_.pop_front();
  on_effect(request, count);
}

void ToyWorld::retract() { promises_.clear(); }

/// The answer, as if all promises had been kept. It changes nothing.
Reply ToyWorld::look(const Request& request) {
  if (request.op == Op::clock) return {host().now().time_since_epoch().count()};
  if (request.op == Op::random) return {static_cast<std::int64_t>(dice_.bits() >> 1)};
  if (request.op == Op::take_events) {
    const auto taken = static_cast<std::ptrdiff_t>(taken_ahead(request.op, request.handle));
    const std::vector<OutsideEvent> rest(events_.begin() + taken, events_.end());
    return {std::ssize(rest), copy_all(rest)};
  }
  if (dice_.chance(temper_.failures)) return {dice_.one_of({-EIO, -EAGAIN, -EINTR})};
  const std::size_t cpu = cpu_of(request.handle);
  if (request.op == Op::read) return read(request, cpu);
  if (request.op == Op::write) return {some_of(request.data.size())};
  return {0, copy_of(bytes_of(traffic.at(cpu).effects.size()))};
}

Reply ToyWorld::read(const Request& request, std::size_t cpu) {
  const std::size_t taken = traffic.at(cpu).consumed + taken_ahead(Op::read, request.handle);
  const ByteView rest = ByteView{guest_.programs[cpu].input}.subspan(taken);
  if (rest.empty() || host().now() < input_resumes_[cpu]) return {-EAGAIN};
  input_resumes_[cpu] = host().now() + dice_.up_to(temper_.longest_pause);
  const std::int64_t count = some_of(std::min<std::size_t>(request.args[0], rest.size()));
  return {count, copy_of(rest.first(count))};
}

std::int64_t ToyWorld::some_of(std::size_t size) {
  return static_cast<std::int64_t>(dice_.chance(temper_.short_transfers) ? dice_.between(1, size)
                                                                         : size);
}

std::size_t ToyWorld::taken_ahead(Op op, Handle handle) const {
  std::size_t count = 0;
  for (const auto& [request, taken] : promises_) {
    if (request.op == op && request.handle == handle && taken > 0) count += taken;
  }
  return count;
}

void ToyWorld::keep(const Request& request, std::int64_t count) {
  if (request.op == Op::take_events) events_.erase(events_.begin(), events_.begin() + count);
  if (request.handle == Handle::none || count < 0) return;
  const std::size_t cpu = cpu_of(request.handle);
  Traffic& own = traffic.at(cpu);
  if (request.op == Op::read) own.consumed += count;
  if (request.op == Op::make_node) own.effects.push_back(request.data);
  if (request.op == Op::write) {
    const std::int64_t there = std::min(count, std::ssize(request.data));
    own.output.insert(own.output.end(), request.data.begin(), request.data.begin() + there);
  }
  host().trace = checksum(request.data, host().trace);
  if (expected_ != nullptr) own.check_against(expected_->at(cpu));
}

bool ToyWorld::wait(const Wakeup& wakeup, Instant limit) {
  for (;;) {
    host().tick();
    Instant due = has_events() ? Instant{} : wakeup.deadline;
    for (const Wakeup::Interest& interest : wakeup.interests) {
      due = std::min(due, input_resumes_.at(cpu_of(interest.handle)));
    }
    if (host().now() >= due) return true;
    if (host().now() >= limit || std::exchange(interrupted_, false)) return false;
    host().wait(this, std::min(due, limit));
  }
}

void ToyWorld::interrupt_wait() {
  interrupted_ = true;
  host().wake(this);
}

void ToyWorld::post(OutsideEvent event) {
  events_.push_back(event);
  host().wake(this);
  if (listener_) listener_();
}

void ToyWorld::finish(int exit_status) {
  if (!promises_.empty()) violated("a request was neither confirmed nor taken back");
  if (exit_status == 0 && traffic != *expected_) violated("some input or output is missing");
}

}  // namespace twinvm::simulation
