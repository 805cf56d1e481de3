#pragma once

#include <future>
#include <thread>

#include "engine/machine/machine.h"
#include "standby/sender.h"

namespace twinvm::standby {

/// What a guest needs to have a standby: one at a time, from its start or whenever it is asked to.
/// It must outlive the Machine whose Outlet it is.
class Primary final : public Outlet {
 public:
  Primary(Sender::Parts parts, Terms terms) : parts_(std::move(parts)), terms_(std::move(terms)) {}
  Primary(const Primary&) = delete;
  Primary& operator=(const Primary&) = delete;

  /// Has `run_machine` run the machine to its end. If there are `addresses`, their standby gets its
  /// copy before the guest starts. `finish` lets the guest's last output out, and gives the outcome
  /// for the standby. If the machine throws, the standby takes over.
  Outcome run(Machine& machine, const std::vector<std::string>& addresses,
              const std::function<Outcome()>& run_machine,
              const std::function<Outcome(Outcome)>& finish);

  // Any thread may make these calls. Each future is ready when that is done, or has an Error.

  /// Gives the guest this standby, instead of any that it has.
  std::shared_future<void> attach(std::vector<std::string> addresses);

  /// The same, and then ends the guest here and has that go on with it.
  std::shared_future<void> migrate(std::vector<std::string> addresses);

  /// The addresses of the standby that could take over now. Empty if there is none.
  std::string protector() const;

  void before(const Record::Call& call) override;
  void after(const Record& step) override;
  void break_off() override;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Order {
    std::vector<std::string> addresses;
    bool migrates = false;
    std::promise<void> done;
  };

  std::shared_future<void> order(Order order);
  std::shared_ptr<Sender> sender() const;
  void attach_at_start(const std::vector<std::string>& addresses);
  void serve();
  void renew();
  void obey(Order& order);
  void connect(const std::vector<std::string>& addresses);
  void copy(Sender& sender);
  void declare_ready(Sender& sender);
  void stop_for_migration(Sender& sender);
  void await(bool Machine::Status::*condition);
  void drop(const std::string& reason);
  void stop_serving();
  void tell(const char* state, const Sender& sender, const std::string& reason = {});

  Sender::Parts parts_;
  const Terms terms_;
  Machine* machine_ = nullptr;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Sender> sender_;
  std::deque<Order> orders_;
  bool ready_ = false;     ///< The standby has said that it has a copy.
  bool starting_ = false;  ///< The first copy is not made on this object's thread.
  bool stopping_ = false;
  std::optional<std::promise<void>> migration_;  ///< The guest is being ended for it.
  std::jthread thread_;
};

}  // namespace twinvm::standby
