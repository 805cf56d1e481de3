#include "standby/sender.h"

#include "base/format/serial.h"
#include "storage/replay/schema.h"

namespace twinvm::standby {
namespace {

/// A standby that is started along with its primary may not listen yet.
constexpr Duration kFirstContact = 5s;
constexpr std::size_t kBatchOfSteps = 64 * kKiB;
constexpr Duration kBatchOfWork = 20ms;

}  // namespace

Sender::Sender(Parts parts, std::vector<std::string> addresses)
    : parts_(std::move(parts)), addresses_(std::move(addresses)) {
  for (const std::string& address : addresses_)
    threads_.emplace_back([this, &address] { keep_path(address); });
  threads_.emplace_back([this] { keep_lease(); });
}

Sender::~Sender() { abandon(); }

// ---- The paths and the lease

void Sender::keep_path(const std::string& address) {
  do {
    bool refused = false;
    try {
      const std::unique_ptr<Wire> wire = parts_.dial(address, parts_.timeout / 2);
      wire->send(bytes_of(Greeting{.pact = pact_, .timeout = parts_.timeout}), parts_.timeout / 2);
      const Bytes refusal = wire->receive(parts_.timeout / 2);
      refused = !refusal.empty();
      if (refused) fail("{}", text_of(refusal));
      link_.serve(*wire);
    } catch (const Error& error) {
      const Lock lock{mutex_};
      if (!link_.is_closed()) reason_ = fmt::format("{}: {}", address, error.what());
    }
    if (refused && !link_.vouched()) link_.close();
  } while (!link_.await_closing(Clock::now() + parts_.timeout / 64));
}

void Sender::keep_lease() {
  const Instant first_contact = Clock::now() + std::max(kFirstContact, parts_.timeout);
  for (;;) {
    const std::optional<Instant> vouched = link_.vouched();
    const Instant doubt = vouched ? *vouched + doubt_after(parts_.timeout) : first_contact;
    if (Clock::now() >= doubt) {
      const Lock lock{mutex_};
      if (vouched && !link_.is_closed()) reason_ = "it has fallen silent";
      break;
    }
    if (const Lock lock{mutex_}; logs_)
      parts_.fence.set(link_.vouched().value() + fence_after(parts_.timeout));
    if (link_.await_closing(std::min(doubt, Clock::now() + parts_.timeout / 16))) break;
  }
  link_.close();
  part();
}

/// With the link closed, no further effect is allowed until it is known who goes on.
void Sender::part() {
  Lock lock{mutex_};
  if (!abandoned_) {
    // Slow storage need not cost the guest its life while it is doing nothing.
    if (!acting_) parts_.fence.set(kNever);
    lock.unlock();
    const std::string farewell = link_.farewell();
    if (!farewell.empty() || !logs_) {
      parts_.arbiter.forget(pact_);
    } else if (!parts_.arbiter.claim(pact_, Party::primary)) {
      parts_.fence.close();
    }
    parts_.fence.set(kNever);
    lock.lock();
    if (!farewell.empty()) reason_ = farewell;
  }
  whole_ = logs_ = false;
  over_ = true;
  changed_.notify_all();
}

void Sender::await_parting() {
  Lock lock{mutex_};
  changed_.wait(lock, [this] { return over_; });
}

void Sender::fail_as_over() {
  await_parting();
  throw Error{reason_.empty() ? "it does not answer" : reason_};
}

void Sender::dismiss(const std::string& reason) {
  link_.close(reason);
  await_parting();
}

void Sender::abandon() {
  if (const Lock lock{mutex_}; !over_) abandoned_ = true;
  link_.close();
}

bool Sender::conclude(const std::optional<Outcome>& outcome) {
  if (!logs_) {
    dismiss("the guest has ended");
    return false;
  }
  // A guest that has stopped here must not be claimed, even if the standby does not hear of it.
  if (const Lock lock{mutex_}; !outcome && !over_) abandoned_ = true;
  Lock writing{writing_};
  flush_steps();
  const std::uint64_t end =
      outcome ? send(chunk::kOutcome, serialise(*outcome)) : send(chunk::kHandover, {});
  writing.unlock();
  const bool heard = link_.await_acknowledgement(end);
  if (heard) abandon();
  await_parting();
  parts_.fence.set(kNever);
  if (heard && outcome) parts_.arbiter.forget(pact_);
  return heard;
}

// ---- The log

/// Returns where the chunk ends in the stream.
std::uint64_t Sender::send(state::Tag tag, ByteView data) {
  writer_.write(tag, data);
  return push();
}

/// A chunk goes in one piece, so that a small one takes one frame.
std::uint64_t Sender::push() {
  parts_.telemetry.count([this](Statistics& all) { all.link_bytes += unsent_.size(); });
  return link_.write(std::exchange(unsent_, {}));
}

void Sender::flush_steps() {
  if (steps_.empty()) return;
  writer_.write(chunk::kSteps, serialise(steps_, notes_));
  steps_.clear();
  notes_.clear();
  step_bytes_ = 0;
  step_work_ = {};
}

void Sender::before(const Record::Call& call) {
  if (!logs_ || !world::shows_outside(call.request, call.reply)) return;
  Lock writing{writing_};
  flush_steps();
  const std::uint64_t end =
      send(chunk::kIntent, serialise(call.request, parts_.caster.before(call.request)));
  intends_ = true;
  writing.unlock();
  link_.await_acknowledgement(end);

  Lock lock{mutex_};
  if (link_.is_closed()) changed_.wait(lock, [this] { return over_; });
  if (abandoned_) fail("the guest is left to its standby");
  acting_ = true;
}

void Sender::after(const Record& step) {
  if (!logs_) return;
  const auto* call = std::get_if<Record::Call>(&step.body);
  Bytes note;
  if (call != nullptr) note = parts_.caster.after(call->request, call->reply.value());
  if (step.target() != nullptr) note = serialise(step.target()->hot_pages);
  Lock writing{writing_};
  if (std::exchange(intends_, false)) {
    {
      const Lock lock{mutex_};
      acting_ = false;
    }
    send(chunk::kResult, serialise(call->reply.value(), call->sum, note));
    return;
  }
  if (call == nullptr && !whole_) return;
  steps_.push_back(step.clone());
  notes_.push_back(std::move(note));
  step_bytes_ += step.size();
  step_work_ += step.leader_time;
  if (step_bytes_ < kBatchOfSteps && step_work_ < kBatchOfWork && !step.is_checkpoint()) return;
  flush_steps();
  const std::uint64_t end = push();
  writing.unlock();
  // This is what keeps the standby close behind a guest that only computes.
  if (step.is_checkpoint()) link_.await_acknowledgement(std::exchange(last_checkpoint_, end));
}

void Sender::break_off() {
  const Lock writing{writing_};
  if (!whole_) return;
  flush_steps();
  send(chunk::kBreak, {});
  whole_ = false;
}

// ---- Copies

void Sender::write(const std::function<void(state::Writer&)>& chunks) {
  if (link_.is_closed()) fail_as_over();
  const Lock writing{writing_};
  flush_steps();
  chunks(writer_);
  push();
}

Bytes Sender::ask(state::Tag tag) {
  write([tag](state::Writer& writer) { writer.write(tag, {}); });
  try {
    if (!answers_)
      answers_.emplace([this](ByteSpan buffer) { return link_.read(buffer); },
                       state::Content::standby_log, "the standby's answer");
    return answers_->expect(tag);
  } catch (const state::Damaged& damage) {
    if (!damage.truncated()) throw;
    fail_as_over();
  }
}

void Sender::begin_log(const ReplicaState& state, Checksum digest) {
  const Bytes world = logs_ ? Bytes{} : parts_.caster.describe();
  {
    const Lock lock{mutex_};
    if (link_.is_closed()) return;
    // From here on the standby can take over. A time that has passed would end this process for
    // nothing.
    const std::optional<Instant> vouched = link_.vouched();
    if (!vouched || Clock::now() >= *vouched + doubt_after(parts_.timeout)) return;
    parts_.fence.set(*vouched + fence_after(parts_.timeout));
    logs_ = whole_ = true;
  }
  write([&](state::Writer& writer) {
    if (!world.empty()) writer.write(chunk::kWorld, world);
    writer.write(chunk::kBase, serialise(state, digest));
  });
}

}  // namespace twinvm::standby
