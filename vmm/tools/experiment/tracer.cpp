#include "tools/experiment/tracer.h"

#include <sys/mman.h>

#include "base/finally.h"
#include "platforms/process/platform.h"

namespace twinvm::experiment {

Tracer::Tracer(const Golden::Contents& golden, Runner& runner, PageSums& sums, Listener* listener)
    : golden_(golden),
      runner_(runner),
      sums_(sums),
      listener_(listener),
      processor_(*golden.system, listener) {}

void Tracer::start(const Point& point, const Image& image) {
  restore(runner_.replica(), sums_, image);
  player_.emplace(runner_, sums_, pool_, static_cast<Steps&>(*this));
  position_ = point.position;
  processor_.now = stretch_began_ = point.tick;
}

const Record* Tracer::next() {
  return position_ < golden_.records.size() ? &golden_.records[position_] : nullptr;
}

void Tracer::advance() {
  if (listener_ != nullptr && next()->is_checkpoint()) listener_->checkpoint();
  ++position_;
  stretch_began_ = processor_.now;
}

bool Tracer::run_to(trace::Tick tick, bool early) {
  try {
    while (const Record* record = next()) {
      if (early && processor_.now == tick) return true;
      if (!record->runs_guest()) {
        with_platform_watched([this] { player_->step(); });
      } else if (!run_stretch(*record, tick, early)) {
        return true;
      }
    }
    return false;
  } catch (const Divergence& divergence) {
    fail("the golden run cannot be traced beyond event {}: {}; --scope machine needs no trace",
         position_, divergence.reason);
  }
}

/// False if it stopped at the tick.
bool Tracer::run_stretch(const Record& record, trace::Tick tick, bool early) {
  constexpr trace::Tick kMostInANanosecond = 64, kSlack = 100'000'000;
  if (!runner_.replica().turn()) throw Divergence{"there is nothing to run"};
  const trace::Tick lost =
      stretch_began_ + record.leader_time.count() * kMostInANanosecond + kSlack;
  for (trace::Course course{.limit = std::min(tick, lost), .target = record.target()};;
       course.may_be_there = false) {
    const auto stop = processor_.run(runner_.replica(), course);
    if (const auto* exit = std::get_if<cpu::Exit>(&stop)) {
      if (kicked(*exit)) continue;
      if (listener_ != nullptr) listener_->exiting();
      with_platform_watched([&] { player_->end_stretch(*exit); });
      return true;
    }
    if (processor_.now >= lost) throw Divergence{"the trace has missed the end of its stretch"};
    if (std::get<trace::Arrival>(stop) == trace::Arrival::limit ||
        (early && processor_.now == tick))
      return false;
    if (player_->arrive()) return true;
  }
}

void Tracer::with_platform_watched(const std::function<void()>& work) {
  if (listener_ == nullptr) return work();
  process::Spaces& spaces =
      dynamic_cast<process::ProcessPlatform&>(runner_.replica().platform()).tree().memory;
  const Finally stop{[&] {
    spaces.ram.set_watcher(nullptr);
    spaces.on_copy = nullptr;
  }};
  spaces.ram.set_watcher(listener_);
  spaces.on_copy = [this](process::SpaceId space, process::Range span, PhysicalAddress place,
                          int access) {
    for (VirtualAddress at = span.start; at < span.end; at = at.page_start() + kPageSize) {
      listener_->copied(space,
                        {at, place + (at - span.start), (span & process::page_around(at)).size(),
                         access != PROT_WRITE, access == PROT_WRITE});
    }
  };
  work();
}

Point Tracer::take_point(const Cursor& cursor) {
  Replica& replica = runner_.replica();
  sums_.update(sums_.touched(), [](PageNumber /*page*/, Checksum /*sum*/) {});
  sums_.close_epoch();
  replica.settle();
  return {.position = position_,
          .state = replica.save(),
          .changes = cursor.changes_to(replica.memory(), sums_),
          .areas = golden_.guest->areas(replica.platform(), replica.turn().value_or(0)),
          .tick = processor_.now};
}

}  // namespace twinvm::experiment
