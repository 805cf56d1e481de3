#include "standby/primary.h"

#include <fmt/format.h>

#include "base/finally.h"
#include "base/format/serial.h"
#include "standby/copying.h"

namespace twinvm::standby {
namespace {

/// Neither a Sender nor the Machine tells of a change.
constexpr Duration kLookAgain = 10ms;

constexpr const char* kEnded = "the guest has ended";

std::string addresses_of(const Sender& sender) {
  return fmt::to_string(fmt::join(sender.addresses(), ","));
}

}  // namespace

Outcome Primary::run(Machine& machine, const std::vector<std::string>& addresses,
                     const std::function<Outcome()>& run_machine,
                     const std::function<Outcome(Outcome)>& finish) {
  machine_ = &machine;
  if (!addresses.empty()) attach_at_start(addresses);
  thread_ = std::jthread{[this] { serve(); }};
  const Finally leave_to_standby{[this] {
    if (const auto last = sender()) last->abandon();
    stop_serving();
  }};
  Outcome outcome = run_machine();
  std::optional<std::promise<void>> migration;
  {
    const Lock lock{mutex_};
    stopping_ = true;
    migration = std::exchange(migration_, std::nullopt);
  }
  outcome = finish(outcome);
  const std::shared_ptr<Sender> last = sender();
  if (!migration || outcome.exit_status != status::kMoved) {
    if (last) last->conclude(outcome);
    return outcome;
  }
  // Afterwards standard error may be a file that the guest writes to.
  say(fmt::format("the guest moves to {}", addresses_of(*last)));
  if (!last->conclude(std::nullopt))
    fail(
        "the standby fell silent just as the guest moved. If it is alive, the guest goes on there");
  migration->set_value();
  return outcome;
}

/// The guest does not start unless the standby has its copy.
void Primary::attach_at_start(const std::vector<std::string>& addresses) {
  const auto refusal = [this](const Error& error) {
    drop(error.what());
    return Outcome{status::kFailure, fmt::format("cannot attach the standby: {}", error.what())};
  };
  try {
    connect(addresses);
    machine_->visit(
        [this, refusal, copying = std::make_shared<Copying>(*sender_)](const Still& still) {
          try {
            const std::shared_ptr<Sender> first = sender();
            while (!first->is_whole()) copying->take_round(still, true);
            declare_ready(*first);
          } catch (const Error& error) {
            machine_->request_end(refusal(error));
          }
          const Lock lock{mutex_};
          starting_ = false;
        });
    starting_ = true;
  } catch (const Error& error) {
    throw Error{refusal(error).message};
  }
}

std::shared_future<void> Primary::attach(std::vector<std::string> addresses) {
  return order({std::move(addresses)});
}

std::shared_future<void> Primary::migrate(std::vector<std::string> addresses) {
  return order({std::move(addresses), true});
}

std::shared_future<void> Primary::order(Order order) {
  const Lock lock{mutex_};
  if (stopping_) fail("{}", kEnded);
  changed_.notify_all();
  return orders_.emplace_back(std::move(order)).done.get_future();
}

std::shared_ptr<Sender> Primary::sender() const {
  const Lock lock{mutex_};
  return sender_;
}

std::string Primary::protector() const {
  const Lock lock{mutex_};
  return ready_ && sender_->is_whole() ? addresses_of(*sender_) : "";
}

void Primary::before(const Record::Call& call) {
  if (const auto to = sender()) to->before(call);
}

void Primary::after(const Record& step) {
  if (const auto to = sender()) to->after(step);
}

void Primary::break_off() {
  if (const auto to = sender()) to->break_off();
}

// ---- On its own thread

void Primary::serve() {
  Lock lock{mutex_};
  while (!stopping_) {
    if (!starting_ && ready_ && !sender_->is_whole()) {
      lock.unlock();
      renew();
      lock.lock();
    } else if (!starting_ && !migration_ && !orders_.empty()) {
      Order next = std::move(orders_.front());
      orders_.pop_front();
      lock.unlock();
      obey(next);
      lock.lock();
    } else if (sender_) {
      changed_.wait_for(lock, kLookAgain);
    } else {
      changed_.wait(lock);
    }
  }
}

void Primary::stop_serving() {
  Lock lock{mutex_};
  stopping_ = true;
  changed_.notify_all();
  lock.unlock();
  thread_.join();
  for (Order& left : orders_) left.done.set_exception(std::make_exception_ptr(Error{kEnded}));
}

/// The log was broken off, or the standby is gone.
void Primary::renew() {
  const std::shared_ptr<Sender> old = sender();
  try {
    copy(*old);
  } catch (const Error& error) {
    if (const Lock lock{mutex_}; stopping_) return;
    drop(error.what());
    say(fmt::format("the guest goes on without its standby at {}: {}", addresses_of(*old),
                    error.what()));
    tell("lost", *old, error.what());
  }
}

void Primary::obey(Order& order) {
  try {
    std::shared_ptr<Sender> to = sender();
    if (to && to->addresses() != order.addresses) {
      drop("another standby has taken its place");
      tell("lost", *std::exchange(to, nullptr), "another has taken its place");
    }
    if (!to) {
      try {
        connect(order.addresses);
        copy(*(to = sender()));
      } catch (const Error& error) {
        if (Lock lock{mutex_}; !stopping_) {
          lock.unlock();
          drop(error.what());
        }
        fail("cannot attach the standby: {}", error.what());
      }
    }
    if (!order.migrates) return order.done.set_value();
    stop_for_migration(*to);
    const Lock lock{mutex_};
    if (stopping_) fail("{}", kEnded);
    migration_ = std::move(order.done);
    machine_->request_end({status::kMoved});
  } catch (const Error& error) {
    order.done.set_exception(std::make_exception_ptr(error));
  }
}

void Primary::connect(const std::vector<std::string>& addresses) {
  const auto to = std::make_shared<Sender>(parts_, addresses);
  {
    const Lock lock{mutex_};
    if (stopping_) fail("{}", kEnded);
    sender_ = to;
  }
  to->write([this](state::Writer& writer) { writer.write(chunk::kTerms, serialise(terms_)); });
  machine_->request_log(true);
}

void Primary::copy(Sender& sender) {
  Copying copying{sender};
  tell("copying", sender);
  for (bool done = false; !done; copying.send_round()) {
    await(&Machine::Status::logs);
    try {
      machine_
          ->visit([&](const Still& still) {
            if (machine_->status().logs) copying.take_round(still, false);
            done = sender.is_whole();
          })
          .get();
    } catch (const std::future_error&) {
      fail("{}", kEnded);
    }
  }
  declare_ready(sender);
}

void Primary::declare_ready(Sender& sender) {
  const Bytes obstacle = sender.ask(chunk::kProbe);
  if (!obstacle.empty()) say(fmt::format("the standby could not go on with {}", text_of(obstacle)));
  {
    const Lock lock{mutex_};
    ready_ = true;
  }
  tell("ready", sender);
}

/// The guest runs on here unless the standby has caught up with it and can go on.
void Primary::stop_for_migration(Sender& sender) {
  const bool was_paused = machine_->status().wants_pause;
  machine_->request_pause(true);
  try {
    await(&Machine::Status::paused);
    if (!sender.is_whole()) copy(sender);
    const Bytes obstacle = sender.ask(chunk::kProbe);
    if (!obstacle.empty()) fail("it uses {}, which would stay behind", text_of(obstacle));
  } catch (const Error& error) {
    machine_->request_pause(was_paused);
    fail("cannot move the guest: {}", error.what());
  }
}

void Primary::await(bool Machine::Status::*condition) {
  while (!(machine_->status().*condition)) {
    Lock lock{mutex_};
    if (changed_.wait_for(lock, kLookAgain, [this] { return stopping_; })) fail("{}", kEnded);
  }
}

void Primary::drop(const std::string& reason) {
  const std::shared_ptr<Sender> old = sender();
  if (!old) return;
  old->dismiss(reason);
  machine_->request_log(false);
  const Lock lock{mutex_};
  ready_ = false;
  sender_.reset();
}

void Primary::tell(const char* state, const Sender& sender, const std::string& reason) {
  Event event{Event::Kind::standby, {{"state", state}, {"address", addresses_of(sender)}}};
  if (!reason.empty()) event.fields.emplace("reason", reason);
  parts_.telemetry.emit(std::move(event));
}

}  // namespace twinvm::standby
