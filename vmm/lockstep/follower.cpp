#include "lockstep/follower.h"

#include <fmt/core.h>

#include <algorithm>

namespace twinvm {

Follower::Follower(Side& side, Shared& shared, std::function<void()> on_release)
    : side_(side),
      replica_(side.replica),
      shared_(shared),
      log_(shared.log),
      on_release_(std::move(on_release)) {
  replica_.connect(*this);
}

void Follower::run() {
  while (!ending_) {
    Record* record = log_.peek(side_.runner.disturb());
    if (record == nullptr) continue;
    if (std::holds_alternative<Record::Exit>(record->body)) {
      follow_exit(*record);
    } else if (std::holds_alternative<Record::Checkpoint>(record->body)) {
      follow_checkpoint(*record);
    } else {
      follow(*record, replica_, [this] { log_.match(); });
    }
  }
  if (ending_ == Ending::release) confirm_unchecked();
}

Reply Follower::call(Request request) {
  const Record* record = nullptr;
  while (record == nullptr) record = log_.peek();
  expect_call(*record, request);
  const auto& logged = std::get<Record::Call>(record->body);
  if (!logged.anticipated) {
    log_.match();
    return log_.await_reply(*record);
  }
  Reply reply = logged.verified_reply();
  if (!record->confirmed) shared_.host.confirm(request);
  log_.match();
  return reply;
}

void Follower::follow_exit(const Record& record) {
  if (!replica_.turn()) throw Divergence{"only one replica has something to run"};
  const kvm::Exit exit =
      Budget{record.leader_time, shared_.pace.patience()}.run_to_exit(side_.runner);
  expect_exit(record, fingerprint(replica_.vcpu(), exit));
  log_.match();
  handle(replica_, std::get<Record::Exit>(record.body), exit);
}

void Follower::follow_checkpoint(Record& record) {
  auto& checkpoint = std::get<Record::Checkpoint>(record.body);
  const Snapshot& staged = *checkpoint.staged;
  if (checkpoint.target) {
    if (replica_.turn() != staged.state.turn.cpu) throw Divergence{"the turn differs"};
    Seeker seeker{side_.runner, side_.decoder, *checkpoint.target,
                  Budget{record.leader_time, shared_.pace.patience()}};
    seeker.seek([&] { return wrong_pages(staged); }, [this] { log_.check(); });
    shared_.telemetry.count([&](Statistics& all) {
      ++all.rendezvous;
      all.rendezvous_in_strings += checkpoint.target->site.inside_string ? 1 : 0;
      all.probe_traps += seeker.traps();
    });
  } else if (!replica_.settle()) {
    throw Divergence{"only one replica is within an instruction"};
  } else if (const auto pages = wrong_pages(staged); !pages.empty()) {
    throw Divergence{fmt::format("the page at {:#x} differs at a checkpoint",
                                 address_of(pages[0].number).value)};
  }

  const ReplicaState state = replica_.save();
  if (const std::string what = difference(staged.state, state); !what.empty()) {
    throw Divergence{what + " differs at a checkpoint"};
  }
  commit(record, state.checksum());
}

std::vector<WrongPage> Follower::wrong_pages(const Snapshot& staged) {
  constexpr std::size_t kEnoughToLearnFrom = 8;
  std::vector<WrongPage> pages;
  for (const PageNumber number : side_.ledger.compare(staged.pages, kEnoughToLearnFrom)) {
    const auto copy = std::ranges::lower_bound(staged.pages, number, {}, &StoredPage::number);
    const bool changed = copy != staged.pages.end() && copy->number == number;
    pages.push_back({number, (changed ? *copy : shared_.image.page(number)).bytes()});
  }
  return pages;
}

void Follower::commit(Record& record, Checksum state_sum) {
  auto& checkpoint = std::get<Record::Checkpoint>(record.body);
  const std::unique_ptr<Snapshot> staged = std::move(checkpoint.staged);
  side_.ledger.close_epoch(staged->pages);
  checkpoint.digest = side_.ledger.closed_digest();
  checkpoint.state_sum = state_sum;
  shared_.telemetry.count([&](Statistics& all) {
    ++all.checkpoints;
    all.pages_committed += staged->pages.size();
  });
  shared_.image.commit(std::move(*staged), state_sum, log_.position() + 1);
  if (!record.confirmed) shared_.pace.on_progress();
  ending_ = checkpoint.ending;
  if (const auto stopped = std::exchange(checkpoint.visit, std::nullopt)) {
    shared_.visit_wanted = false;
    shared_.visit_staged = false;
    shared_.visitor(*stopped);
  }
  log_.match();

  shared_.image.forget_before(log_.history_horizon());
  log_.forget_before(shared_.image.oldest().position, shared_.chronicle);
}

/// What the leader did after the checkpoint of its release is already performance mode.
void Follower::confirm_unchecked() {
  shared_.released = true;
  on_release_();
  for (;;) {
    const bool last = shared_.leader_done;
    const Record* record = log_.peek(last ? Instant{} : kNever);
    if (record == nullptr && last) return;
    if (record == nullptr) continue;
    const auto* call = std::get_if<Record::Call>(&record->body);
    if (call != nullptr && call->anticipated) shared_.host.confirm(call->request);
    log_.match();
  }
}

}  // namespace twinvm
