#include "engine/lockstep/player.h"

#include "base/error.h"
#include "base/overloaded.h"
#include "engine/rendezvous/target_finder.h"

namespace twinvm {
namespace {

std::string describe(const Record& record) {
  using std::string;
  return std::visit(
      Overloaded{
          [](const Record::Exit& exit) { return fmt::format("an exit at {:#x}", exit.regs.rip); },
          [](const Record::Call&) { return string{"a request to the host"}; },
          [](const Record::Idle&) { return string{"a wait"}; },
          [](const Record::Attend&) { return string{"a look at the clock and at input"}; },
          [](const Record::Rewrite&) { return string{"the rewriting of an instruction"}; },
          [](const Record::Checkpoint&) { return string{"a checkpoint"}; }},
      record.body);
}

}  // namespace

void install(const Snapshot& first, Replica& replica, PageSums& sums) {
  GuestMemory& memory = replica.memory();
  if (first.state.cpus.size() != replica.hardware().cpu_count()) {
    fail("the recording disagrees with itself about the number of processors");
  }
  memory.set_logging(true);
  replica.restore(first.state);
  for (const StoredPage& page : first.pages) {
    if (page.number >= memory.page_count()) fail("the recording has a page outside its RAM");
    copy_bytes(page.bytes(), memory.page(page.number));
    sums.set(page.number, page.sum);
  }
}

const Target* target_of(const Record& record) {
  const auto* checkpoint = std::get_if<Record::Checkpoint>(&record.body);
  return checkpoint != nullptr ? checkpoint->target.get() : nullptr;
}

bool runs_guest(const Record& record) {
  return std::holds_alternative<Record::Exit>(record.body) || target_of(record) != nullptr;
}

Player::Player(Runner& runner, PageSums& sums, Steps& steps, unsigned patience)
    : runner_(runner), replica_(runner.replica()), sums_(sums), steps_(steps), patience_(patience) {
  replica_.connect(*this);
}

bool Player::step() {
  const Record* record = next();
  if (record == nullptr) return false;
  if (in_stretch() && !replica_.turn()) throw Divergence{"the guest has nothing to run"};
  if (std::holds_alternative<Record::Checkpoint>(record->body)) {
    if (const Target* point = target()) seek(*point);
    close_checkpoint();
    return true;
  }
  read_ahead();
  if (std::holds_alternative<Record::Exit>(record->body)) {
    play_exit(*record);
  } else {
    follow(*record, replica_, [this] { ++position_; });
  }
  return true;
}

/// Meets the end of a truncated recording now, and not with an exit half handled.
void Player::read_ahead() {
  for (std::uint64_t position = position_ + 1;; ++position) {
    const Record* record = steps_.at(position);
    if (record == nullptr || !std::holds_alternative<Record::Call>(record->body)) return;
  }
}

Reply Player::call(Request request) {
  const Record* record = next();
  if (record == nullptr) throw Divergence{"the guest made one more request"};
  expect_call(*record, request);
  const Reply& reply = std::get<Record::Call>(record->body).verified_reply();
  if (on_call) on_call(request, reply);
  ++position_;
  return reply;
}

void Player::play_exit(const Record& record) {
  const cpu::Exit exit = budget().run_to_exit(runner_);
  expect_exit(record, fingerprint(replica_, exit));
  ++position_;
  handle(replica_, std::get<Record::Exit>(record.body), exit);
}

void Player::seek(Target target) {
  const auto check_ram = [&] {
    return std::vector<WrongPage>(sums_.digest() == target.digest ? 0 : 1);
  };
  try {
    TargetFinder{runner_, decoder_, target, budget()}.seek(check_ram, [] {});
  } catch (...) {
    // The replica may go on, and must not remember the probe's pages.
    if (const auto entry = target.site.window.borrowed_entry) {
      replica_.platform().pages_replaced(std::array{page_of(*entry)});
    }
    throw;
  }
}

void Player::close_checkpoint() {
  const auto& recorded = std::get<Record::Checkpoint>(next()->body);
  if (!replica_.settle()) throw Divergence{"the guest is within an instruction"};
  Snapshot snapshot = take_snapshot();
  if (sums_.closed_digest() != recorded.digest) throw Divergence{"the guest's memory differs"};
  if (snapshot.state.checksum() != recorded.state_sum) {
    throw Divergence{"the state of the processors or the platform differs"};
  }
  ++position_;
  if (on_checkpoint) on_checkpoint(std::move(snapshot));
}

Snapshot Player::take_snapshot() {
  Snapshot snapshot{replica_.save(), sums_.stage(pool_)};
  sums_.close_epoch(snapshot.pages);
  return snapshot;
}

bool Player::arrive() {
  const Target& point = *target();
  cpu::Vcpu& vcpu = replica_.vcpu();
  if (!replica_.settle() || !cpu::difference(vcpu.regs(), point.cpu.regs).empty() ||
      !cpu::difference(vcpu.save(), point.cpu).empty() || sums_.digest() != point.digest) {
    return false;
  }
  close_checkpoint();
  return true;
}

std::string Player::explain(const Divergence& divergence) {
  const Record* record = next();
  return fmt::format("the replay differs from the recording at event {}, {}: {}", position_,
                     record != nullptr ? describe(*record) : "the end", divergence.reason);
}

}  // namespace twinvm
