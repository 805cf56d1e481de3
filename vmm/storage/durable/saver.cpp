#include "storage/durable/saver.h"

#include "storage/durable/group.h"

namespace twinvm::durable {
namespace {

void refuse(std::vector<std::promise<void>> requests, const std::string& reason) {
  for (auto& request : requests) request.set_exception(std::make_exception_ptr(Error{reason}));
}

constexpr const char* kEnded = "the guest has ended";

}  // namespace

Saver::Saver(Series& series, Journal& journal, Telemetry& telemetry, Duration period, Visit visit)
    : series_(series),
      journal_(journal),
      telemetry_(telemetry),
      period_(period),
      visit_(std::move(visit)),
      thread_([this] { serve(); }) {}

void Saver::start(const Still& still, bool is_new) {
  try {
    if (is_new)
      save(
          still.stopped, [&](const Visitor& visitor) { visitor(still); }, false);
  } catch (const std::exception& error) {
    complain(error);
  }
  const Lock lock{mutex_};
  started_ = true;
  changed_.notify_all();
}

std::shared_future<void> Saver::request() {
  const Lock lock{mutex_};
  std::future<void> saved = requests_.emplace_back().get_future();
  if (stopping_) refuse(std::exchange(requests_, {}), kEnded);
  changed_.notify_all();
  return saved;
}

void Saver::stop() {
  Lock lock{mutex_};
  stopping_ = true;
  refuse(std::exchange(requests_, {}), kEnded);
  changed_.notify_all();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

void Saver::serve() {
  {
    Lock lock{mutex_};
    changed_.wait(lock, [this] { return started_ || stopping_; });
  }
  // However long saves take, the guest gets a part of each period to itself.
  for (Instant due = Clock::now() + period_;;
       due = std::max(due + period_, Clock::now() + period_ / 4)) {
    Lock lock{mutex_};
    changed_.wait_until(lock, due, [this] { return stopping_ || !requests_.empty(); });
    if (stopping_) return;
    std::vector<std::promise<void>> requests = std::exchange(requests_, {});
    lock.unlock();

    if (requests.empty() && is_in_group(series_.directory())) continue;
    due = std::min(due, Clock::now());
    try {
      save(
          due, [this](const Visitor& visitor) { visit_(visitor).get(); }, false);
      for (std::promise<void>& request : requests) request.set_value();
    } catch (const std::future_error&) {
      refuse(std::move(requests), kEnded);
    } catch (const std::exception& error) {
      complain(error);
      refuse(std::move(requests), fmt::format("cannot save a checkpoint: {}", error.what()));
    }
  }
}

void Saver::save_last(const Still& still) {
  save(
      still.stopped, [&](const Visitor& visitor) { visitor(still); }, true);
}

void Saver::save(Instant due, const std::function<void(const Visitor&)>& visit, bool last) {
  journal_.prepare();
  Duration latency{};
  Duration pause{};
  visit([&](const Still& still) {
    const Instant began = Clock::now();
    series_.capture(still, last);
    latency = still.stopped - due;
    pause = Clock::now() - began;
  });
  const Series::Written written = series_.write();
  const Duration total = Clock::now() - due;

  if (std::exchange(failing_, false)) say("checkpoints are being saved again");
  telemetry_.count([&](Statistics& all) {
    ++all.saves;
    all.saved_bytes += written.bytes;
    all.save_latency.add(latency);
    all.save_pause.add(pause);
    all.save_time.add(total);
  });
  telemetry_.emit({Event::Kind::save,
                   {{"number", static_cast<std::int64_t>(written.number)},
                    {"kind", std::string{name_of(written.kind)}},
                    {"pages", static_cast<std::int64_t>(written.pages)},
                    {"bytes", static_cast<std::int64_t>(written.bytes)},
                    {"latency_ms", to_seconds(latency) * 1e3},
                    {"pause_ms", to_seconds(pause) * 1e3},
                    {"total_ms", to_seconds(total) * 1e3}}});
}

void Saver::complain(const std::exception& error) {
  if (!std::exchange(failing_, true)) {
    say(fmt::format("cannot save a checkpoint, and the guest runs on: {}", error.what()));
  }
  telemetry_.count([](Statistics& all) { ++all.saves_failed; });
  telemetry_.emit({Event::Kind::save_failed, {{"reason", std::string{error.what()}}}});
}

}  // namespace twinvm::durable
