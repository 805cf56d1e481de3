#pragma once

#include <deque>

#include "simulation/guest.h"
#include "world/host.h"

namespace twinvm::simulation {

/// What one processor has done to the world.
struct Traffic {
  std::size_t consumed = 0;  ///< Of its input.
  Bytes output;
  std::vector<Bytes> effects;

  /// It is a violation if this is not the start of that.
  void check_against(const Traffic& expected) const;

  bool operator==(const Traffic&) const = default;
  void serialize(auto& archive) { archive(consumed, output, effects); }
};

/// A world with slow input and with short and failed requests. It is also the checker of all that
/// leaves the machine, and knows nothing of the engine but the contract of a Host.
class ToyWorld final : public Host {
 public:
  struct Temper {
    double short_transfers = 0;
    double failures = 0;
    double slow_writes = 0;    ///< Those that cannot be promised.
    Duration longest_pause{};  ///< In the input.
  };

  /// Anything that is not the start of `expected`, if that is given, is a violation.
  ToyWorld(Dice& dice, const ToyGuest& guest, Temper temper, const std::vector<Traffic>* expected);

  /// As far as it is confirmed.
  std::vector<Traffic> traffic;
  /// May damage a reply on its way to the log. It is told whether that can be asked for again.
  std::function<void(Reply&, bool)> on_reply = [](Reply&, bool) {};

  /// Is told of each request as it takes effect, with its result.
  std::function<void(const Request&, std::int64_t)> on_effect = [](const Request&, std::int64_t) {};

  /// Adds a request with this result to the traffic.
  void keep(const Request& request, std::int64_t count);

  Reply carry_out(Request& request) override;
  std::optional<Reply> anticipate(const Request& request) override;
  void confirm(const Request& request) override;
  void retract() override;
  bool wait(const Wakeup& wakeup, Instant limit) override;
  void interrupt_wait() override;
  void post(OutsideEvent event) override;
  bool has_events() const override {
    return events_.size() > taken_ahead(Op::take_events, Handle::none);
  }
  void listen(std::function<void()> listener) override { listener_ = std::move(listener); }
  void finish(int exit_status) override;

 private:
  struct Promise {
    Request request;
    std::int64_t count = 0;  ///< Of bytes or events.
  };

  Reply look(const Request& request);
  Reply read(const Request& request, std::size_t cpu);
  std::int64_t some_of(std::size_t size);
  std::size_t taken_ahead(Op op, Handle handle) const;

  Dice& dice_;
  const ToyGuest& guest_;
  Temper temper_;
  const std::vector<Traffic>* expected_;
  std::deque<Promise> promises_;
  std::vector<Instant> input_resumes_;
  std::deque<OutsideEvent> events_;
  std::function<void()> listener_;
  bool interrupted_ = false;
};

}  // namespace twinvm::simulation
