#include "tools/experiment/pair_trial.h"

namespace twinvm::experiment {

PairTrial::PairTrial(const Golden::Contents& golden, Replica& leader, std::span<Worker, 2> workers,
                     Strike& strike, const Lab::Settings& settings)
    : golden_(golden),
      leader_(leader),
      strike_(strike),
      // A follower that is taken for late would count as a recovery, so it is given more time.
      pair_({*golden.system,
             *golden.guest,
             *this,
             health_,
             strike,
             leader,
             {&workers[0], &workers[1]}},
            {Golden::Settings{}.interval, 2 * settings.patience, settings.cores}) {}

void PairTrial::run_experiment(const Draw& draw, const Image& image, Result& result) {
  result_ = &result;
  position_ = confirmed_ = draw.position;
  wrong_output_ = false;
  pair_.rebase(image);
  try {
    result.rejoined = run_epochs(draw);
  } catch (const Error& error) {
    if (error.exit_status() != status::kUnrecovered) throw;
    result.verdict = Verdict::unrecovered;
    result.detail = error.what();
  }
  if (wrong_output_) {
    result.verdict = Verdict::sdc;
    result.detail = "the pair let out a request that the golden run did not make";
  } else if (const auto& outcome = leader_.platform().outcome();
             result.verdict != Verdict::unrecovered && !result.rejoined &&
             (!outcome || outcome->exit_status != golden_.output.exit_status)) {
    result.verdict = Verdict::crash;
    result.detail = "the pair did not end as the golden run did";
  }
}

/// True if it could stop early, with nothing left of the fault.
bool PairTrial::run_epochs(const Draw& draw) {
  constexpr std::size_t kMostAtOnce = 16;
  for (std::size_t count = 1;; count = std::min(2 * count, kMostAtOnce)) {
    pair_.replay(take_epochs(count));
    if (position_ == golden_.records.size()) return false;
    const auto& reached = std::get<Record::Checkpoint>(golden_.records[position_ - 1].body);
    if (draw.can_rejoin() && !strike_.lingers(pair_.image()) && pair_.digest() == reached.digest &&
        pair_.image().newest().state_sum == reached.state_sum) {
      return true;
    }
  }
}

Script PairTrial::take_epochs(std::size_t count) {
  Script script;
  while (count != 0 && position_ < golden_.records.size()) {
    Record& record = script.emplace_back(golden_.records[position_++].clone());
    record.given = true;
    if (record.is_checkpoint()) --count;
  }
  return script;
}

void PairTrial::confirm(const Request& request) {
  while (confirmed_ < golden_.records.size()) {
    if (const auto* call = std::get_if<Record::Call>(&golden_.records[confirmed_++].body)) {
      wrong_output_ = wrong_output_ || call->request != request;
      return;
    }
  }
  wrong_output_ = true;
}

void PairTrial::observe(const Event& event) {
  if (event.kind == Event::Kind::divergence && !result_->detection) {
    result_->verdict = Verdict::recovered;
    result_->detection = Clock::now() - strike_.landed_at();
    result_->detail = std::get<std::string>(event.fields.at("reason"));
  } else if (event.kind == Event::Kind::rollback) {
    const std::chrono::duration<double, std::milli> took{
        std::get<double>(event.fields.at("milliseconds"))};
    result_->recovery = result_->recovery.value_or(0s) + std::chrono::duration_cast<Duration>(took);
  }
}

}  // namespace twinvm::experiment
