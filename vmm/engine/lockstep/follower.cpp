#include "engine/lockstep/follower.h"

#include "base/usage.h"
#include "engine/lockstep/arrival.h"
#include "engine/rendezvous/budget.h"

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
  while (!ending_ && !leads_) {
    shared_.trail.extend(log_.position());
    const bool pristine = log_.position() == shared_.image.newest().position;
    const bool patrols = side_.scrubber.due() <= Clock::now();
    const Instant until = shared_.regrouping ? kNever : side_.tend(pristine);
    if (patrols) shared_.on_patrol();
    stride_ = {};
    Record* record = log_.peek(until);
    if (record == nullptr) continue;
    if (std::holds_alternative<Record::Exit>(record->body)) {
      follow_exit(*record);
    } else if (std::holds_alternative<Record::Checkpoint>(record->body)) {
      follow_checkpoint(*record);
    } else {
      follow(*record, replica_, [this] { log_.match(); });
    }
  }
  shared_.trail.close();
  if (ending_ == Ending::release) confirm_unchecked();
}

Reply Follower::call(Request request) {
  const Record* record = nullptr;
  while (record == nullptr) record = log_.peek();
  try {
    expect_call(*record, request);
  } catch (const Divergence& divergence) {
    if (!on_wrong_request) throw;
    leads_ = true;
    return on_wrong_request(divergence).call(std::move(request));
  }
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
  Budget budget{record.leader_time, shared_.pace.patience()};
  stride_.ran = budget.allowance();
  const cpu::Exit exit = stride_.exit.emplace(budget.run_to_exit(side_.runner));
  expect_exit(record, fingerprint(replica_, exit));
  log_.match();
  stride_ = {};
  handle(replica_, std::get<Record::Exit>(record.body), exit);
}

void Follower::follow_checkpoint(Record& record) {
  const auto& checkpoint = std::get<Record::Checkpoint>(record.body);
  Budget budget{record.leader_time, shared_.pace.patience()};
  budget.limit(shared_.pace.hurried(record.leader_time));
  const Duration began = thread_cpu_time();
  const Checksum state_sum = arrive(side_, shared_, *checkpoint.staged, checkpoint.target.get(),
                                    budget, on_wrong_request ? &stride_ : nullptr);
  if (checkpoint.target) shared_.pace.on_arrival(thread_cpu_time() - began, record.leader_time);
  commit(record, state_sum);
}

void Follower::commit(Record& record, Checksum state_sum) {
  auto& checkpoint = std::get<Record::Checkpoint>(record.body);
  const std::unique_ptr<Snapshot> staged = std::move(checkpoint.staged);
  side_.sums.close_epoch(staged->pages);
  checkpoint.digest = side_.sums.closed_digest();
  checkpoint.state_sum = state_sum;
  if (!record.confirmed) {
    const bool moved = !staged->pages.empty() || state_sum != shared_.image.newest().state_sum;
    moved ? shared_.pace.on_progress(checkpoint.work) : shared_.pace.on_standstill(checkpoint.work);
  }
  shared_.unverified_work -= checkpoint.work.count();
  shared_.telemetry.count([&](Statistics& all) {
    ++all.checkpoints;
    all.rendezvous += checkpoint.target ? 1 : 0;
    all.rendezvous_in_strings += checkpoint.target && checkpoint.target->site.inside_string ? 1 : 0;
    all.pages_committed += staged->pages.size();
    (record.confirmed ? all.work_lost : all.work_done) += checkpoint.work;
    all.interval = shared_.pace.interval();
  });
  const std::uint64_t previous = shared_.image.newest().position;
  {
    const std::scoped_lock lock{shared_.image_mutex};
    shared_.image.commit(std::move(*staged), state_sum, log_.position() + 1);
  }
  ending_ = checkpoint.ending;
  if (const auto stopped = std::exchange(checkpoint.visit, std::nullopt)) {
    shared_.visit_wanted = false;
    shared_.visit_staged = false;
    shared_.visitor(*stopped);
  }
  log_.match();

  shared_.image.forget_before(log_.history_horizon());
  // A witness may be one epoch behind, and no more.
  shared_.trail.extend(log_.position());
  const std::uint64_t needed = shared_.trail.await(previous);
  log_.forget_before(std::min(needed, shared_.image.oldest().position), shared_.chronicle);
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
