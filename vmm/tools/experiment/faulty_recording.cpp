#include "tools/experiment/faulty_recording.h"

#include <future>
#include <mutex>
#include <thread>

#include "engine/lockstep/pair.h"
#include "world/inert_host.h"

namespace twinvm::experiment {
namespace {

/// Answers a pair as an experiment's lone replica is answered once it has left the recording.
class ImprovisedHost final : public InertHost {
 public:
  ImprovisedHost(const Golden::Contents& golden, std::uint64_t position)
      : world_(golden.records, golden.knowledge, position, false) {}

  Reply carry_out(Request& request) override {
    const std::scoped_lock lock{mutex_};
    if (request.op == Op::take_events) {
      world_.wait_until(std::min(deadline_, world_.now() + kTick));
      attended_ = Clock::now();
    }
    Reply reply = world_.answer(request);
    world_.observe(request, reply);
    return reply;
  }

  Instant own_time(Instant time) const override {
    const std::scoped_lock lock{mutex_};
    deadline_ = time;
    return time == kNever ? kNever : time <= world_.now() ? Instant{} : attended_ + kTick;
  }

  bool wait(const Wakeup& wakeup, Instant limit) override {
    if (limit <= Clock::now()) return false;
    if (wakeup.deadline == kNever) {
      std::this_thread::sleep_for(kTick);
      return !wakeup.interests.empty();
    }
    const std::scoped_lock lock{mutex_};
    world_.wait_until(wakeup.deadline);
    return true;
  }

 private:
  static constexpr Duration kTick = 10ms;

  mutable std::mutex mutex_;
  Improviser world_;
  mutable Instant deadline_ = kNever;
  Instant attended_ = Clock::now();
};

const Request* write_in(const Record& record) {
  const auto* call = std::get_if<Record::Call>(&record.body);
  const bool writes =
      call != nullptr && (call->request.op == Op::write || call->request.op == Op::write_at);
  return writes ? &call->request : nullptr;
}

}  // namespace

void record_faulty_run(const Golden::Contents& golden, std::uint64_t position, Replica& faulty,
                       std::span<Worker, 2> workers, const Lab::Settings& settings,
                       const state::Sink& sink) {
  constexpr int kLongest = 16;
  state::Writer writer{sink, state::Content::recording};
  replay::Recorder recorder{writer, state::origin_of(*golden.guest, *golden.system)};
  ImprovisedHost host{golden, position};
  Telemetry telemetry;
  ras::Health health{telemetry};
  NoDisturbance sound;
  Pair pair{
      {*golden.system, *golden.guest, host, health, sound, faulty, {&workers[0], &workers[1]}},
      {Golden::Settings{}.interval, settings.patience, settings.cores, &recorder}};
  pair.form();
  std::future<Ending> running = std::async(std::launch::async, [&] { return pair.run(); });
  const Duration patience = kLongest * golden.timeline.back() + 2s * settings.patience;
  if (running.wait_for(patience) == std::future_status::timeout) pair.request_pause(true);
  running.get();
  recorder.finish(faulty.platform().outcome().value_or(
      Outcome{status::kFailure, "the run was cut off here, as it hangs"}));
  writer.finish();
}

std::optional<std::uint64_t> first_wrong_output(const Golden::Contents& golden,
                                                std::uint64_t position, replay::Recording& faulty) {
  auto right = golden.records.begin() + static_cast<std::ptrdiff_t>(position);
  std::optional<std::uint64_t> exit;
  for (std::uint64_t at = 0; const Record* record = faulty.at(at); ++at) {
    if (std::holds_alternative<Record::Exit>(record->body)) exit = at;
    const Request* written = write_in(*record);
    if (written == nullptr) continue;
    right = std::find_if(right, golden.records.end(), write_in);
    if (right == golden.records.end() || write_in(*right++)->data != written->data) return exit;
  }
  return std::nullopt;
}

}  // namespace twinvm::experiment
