#include "simulation/network.h"

#include <optional>

#include "base/error.h"

namespace twinvm::simulation {

class ToyNetwork::End final : public standby::Wire {
 public:
  struct Message {
    Instant arrives;
    std::optional<Bytes> bytes;  ///< Nothing where the other end has hung up.
  };
  /// What is on its way to each party.
  using Queues = std::array<std::deque<Message>, 2>;

  End(ToyNetwork& network, Troubles::Path& path, std::shared_ptr<Queues> queues, Party party)
      : network_(network), path_(path), queues_(std::move(queues)), party_(party) {}
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() override { cut(); }

  void send(ByteView message, Duration /*patience*/) override {
    check();
    post(copy_of(message));
  }

  Bytes receive(Duration patience) override {
    std::deque<Message>& queue = queues_->at(own());
    for (const Instant until = host().now() + patience;;) {
      const Instant next =
          queue.empty() ? kNever : std::max(queue.front().arrives, path_.dark_until.at(own()));
      if (cut_ || next <= host().now()) break;
      if (host().now() >= until) fail("it does not answer");
      host().wait(queues_.get(), std::min(next, until));
    }
    check();
    if (!queue.front().bytes || std::exchange(path_.damages, false)) fail("it has hung up");
    Bytes message = std::move(*queue.front().bytes);
    queue.pop_front();
    return message;
  }

  void cut() override {
    // A host that has lost its power tells nobody.
    const bool silent = network_.troubles_.site(party_).is_dead() && network_.dice_.chance(0.5);
    if (!std::exchange(cut_, true) && !silent) post(std::nullopt);
    host().wake(queues_.get());
  }

 private:
  std::size_t own() const { return static_cast<std::size_t>(party_); }

  void check() {
    if (!network_.troubles_.step(party_) || cut_) fail("the wire is cut");
  }

  void post(std::optional<Bytes> bytes) {
    queues_->at(1 - own()).push_back(
        {host().now() + network_.dice_.up_to(network_.delay_), std::move(bytes)});
    host().wake(queues_.get());
  }

  ToyNetwork& network_;
  Troubles::Path& path_;
  std::shared_ptr<Queues> queues_;
  Party party_;
  bool cut_ = false;
};

std::unique_ptr<standby::Wire> ToyNetwork::dial(const std::string& address, Duration patience) {
  Troubles::Path& path = troubles_.paths.at(std::stoul(address));
  if (!troubles_.step(Party::primary) || closed_) fail("it refuses");
  if (host().now() < std::ranges::max(path.dark_until)) {
    host().sleep(patience);
    fail("it does not answer");
  }
  const auto queues = std::make_shared<End::Queues>();
  callers_.push_back(std::make_unique<End>(*this, path, queues, Party::standby));
  host().wake(this);
  return std::make_unique<End>(*this, path, queues, Party::primary);
}

std::unique_ptr<standby::Wire> ToyNetwork::accept() {
  while (!closed_ && callers_.empty()) host().wait(this);
  if (closed_) return nullptr;
  std::unique_ptr<standby::Wire> wire = std::move(callers_.front());
  callers_.pop_front();
  return wire;
}

void ToyNetwork::close() {
  closed_ = true;
  callers_.clear();
  host().wake(this);
}

}  // namespace twinvm::simulation
