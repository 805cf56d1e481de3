#include "tools/experiment/snapshots.h"

#include <random>

#include "engine/rendezvous/patch.h"
#include "storage/replay/replay.h"

namespace twinvm::experiment {
namespace {

/// Stops that come faster would mostly find the guest still being entered, with cold caches.
constexpr Duration kShortestGap = 150us;

/// No further pass is begun after this long.
constexpr Duration kMostSamplingTime = 10s;
/// The points of one pass take too much room.
struct TooDense {};

/// Runs a replica for a Player, and takes points at the times of a Poisson process.
class Photographer final : private Runner {
 public:
  Photographer(Replica& replica, cpu::Alarm& alarm, NoDisturbance& sound, Guest& guest,
               replay::Recording& recording, unsigned patience)
      : Runner(replica, Role::leader, alarm, sound),
        guest_(guest),
        timeline_(timeline_of(recording.read_all())),
        replay_(recording, *this, patience, [](int /*stream*/, ByteView /*text*/) {}),
        cursor_(recording.first()) {
    points_.push_back({.state = recording.first().state});
  }

  Duration duration() const { return timeline_.back(); }
  std::vector<Point>& points() { return points_; }
  const SymbolMap& symbols() const { return symbols_; }
  std::size_t bytes() const { return bytes_; }

  /// Only whole passes are kept, or the start of the run would have too many points.
  bool try_pass(std::optional<Duration> mean_gap) {
    const auto before = std::pair{points_.size(), bytes_};
    mean_gap_ = mean_gap;
    left_ = draw_gap();
    replay_.rewind(0);
    try {
      replay_.explaining([this] {
        while (step()) continue;
      });
      return true;
    } catch (const TooDense&) {
      cursor_.move(points_, before.first - 1);
      points_.resize(before.first);
      bytes_ = before.second;
      return false;
    } catch (const Error& error) {
      fail("the golden run cannot be repeated: {}", error.what());
    }
  }

 private:
  bool step() {
    const std::size_t first = points_.size();
    const std::uint64_t position = replay_.position();
    in_stretch_ = {};
    if (!replay_.player().step()) return false;
    // Stops slow a stretch down, so its points are placed by the share of it that had passed.
    for (Point& point : std::span{points_}.subspan(first)) {
      const double share = to_seconds(point.at) / to_seconds(in_stretch_);
      const auto offset = (timeline_[position + 1] - timeline_[position]) * share;
      point.at = timeline_[position] + std::chrono::duration_cast<Duration>(offset);
    }
    return true;
  }

  cpu::Exit run(Instant until) override {
    // A trace will want names from every file that is ever loaded.
    if (!mean_gap_ && !guest_.booted())
      symbols_.modules(guest_.areas(replica().platform(), replica().turn().value_or(0)));
    replica().vcpu().settle();
    const cpu::Registers before = replica().vcpu().regs();
    const Instant start = Clock::now();
    cpu::Exit exit = Runner::run(std::min(until, start + left_));
    const Duration ran = Clock::now() - start;
    in_stretch_ += ran;
    left_ -= ran;
    if (left_ > 0s) return exit;
    left_ = draw_gap();
    // Time that was spent on the way in or out belongs to no instruction.
    const bool moved = !cpu::difference(before, replica().vcpu().regs()).empty();
    if (mean_gap_ && kicked(exit) && moved && replica().settle()) take_point();
    return exit;
  }

  Duration draw_gap() {
    if (!mean_gap_) return 1h;
    const auto gap = *mean_gap_ * std::exponential_distribution{}(random_);
    return std::chrono::duration_cast<Duration>(gap);
  }

  void take_point() {
    Point point{
        .position = replay_.position(),
        .at = in_stretch_,
        .areas = symbols_.divided(guest_.areas(replica().platform(), replica().turn().value_or(0))),
        .occupant = replica().occupant()};
    const VirtualAddress rip{replica().vcpu().regs().rip};
    const Target* target = replay_.target();
    if (target != nullptr && rip - target->site.window.base < kHugePageSize) return;
    if (!guest_.booted() && area_of(point.areas, rip) == point.areas.size()) return;

    const std::deque<Patch> covers =
        target != nullptr ? hide_probe(target->site) : std::deque<Patch>{};
    point.state = replay_.take_snapshot().state;
    point.changes = cursor_.changes_to(replica().memory(), replay_.sums());
    for (PageNumber page = 0; page < replica().memory().page_count(); ++page) {
      point.used_pages += replay_.sums().sum(page) != 0 ? 1 : 0;
    }
    count_by_area(point);
    bytes_ += point.size();
    points_.push_back(std::move(point));
    cursor_.move(points_, points_.size() - 1);
    if (bytes_ > kMostPointBytes) throw TooDense{};
  }

  std::deque<Patch> hide_probe(const Site& site) {
    GuestMemory& memory = replica().memory();
    std::deque<Patch> covers;
    const ProbeSpace space{replica(), site.window, false, ProbeSpace::Use::seeking};
    if (same_bytes(memory.view(site.physical, x86::kJumpSize), jump_from(site, space.code()))) {
      covers.emplace_back(memory, site.physical, site.code);
    }
    if (const auto entry = site.window.borrowed_entry; entry && space.is_mapped()) {
      covers.emplace_back(memory, *entry, bytes_of(std::uint64_t{0}));
    }
    return covers;
  }

  void count_by_area(Point& point) {
    point.used_pages_by_area.resize(point.areas.size() + 1);
    for_each_used_page(
        replica(), [this](PageNumber page) { return replay_.sums().sum(page); },
        [&](VirtualAddress address, PageNumber /*page*/) {
          ++point.used_pages_by_area[area_of(point.areas, address)];
        });
    point.used_pages_by_area.pop_back();
  }

  Guest& guest_;
  const SymbolMap symbols_{std::vector<Symbol>{}};
  const std::vector<Duration> timeline_;
  replay::Replay replay_;

  Cursor cursor_;
  std::vector<Point> points_;
  std::size_t bytes_ = 0;

  std::mt19937_64 random_{std::random_device{}()};
  std::optional<Duration> mean_gap_;
  Duration left_{};
  Duration in_stretch_{};
};

}  // namespace

std::vector<Duration> timeline_of(const std::deque<Record>& records) {
  std::vector<Duration> times{Duration{}};
  for (const Record& record : records) times.push_back(times.back() + record.leader_time);
  return times;
}

Snapshots take_snapshots(const cpu::System& system, Guest& guest, replay::Recording& recording,
                         Worker& worker, unsigned wanted, unsigned patience) {
  Replica replica{system, guest};
  NoDisturbance sound;
  Photographer photographer{replica, worker.alarm(), sound, guest, recording, patience};
  const Instant deadline = Clock::now() + kMostSamplingTime;
  if (wanted == 0) {
    photographer.try_pass(std::nullopt);
    return {std::move(photographer.points()), replica.memory().banks(),
            photographer.symbols().fingerprints()};
  }
  // The host's first touch of each page would attract points. A long run can afford some of those.
  if (photographer.duration() < kMostSamplingTime / 4) photographer.try_pass(std::nullopt);

  const Duration shortest = kShortestGap * patience;
  Duration gap = std::max(photographer.duration() / wanted, shortest);
  while (!photographer.try_pass(gap)) gap *= 4;
  const std::size_t bytes_of_a_pass = photographer.bytes();
  // Many stops find the guest on its way in or out, so one pass may not be enough.
  while (photographer.points().size() <= wanted * 3 / 4 &&
         (Clock::now() < deadline || (photographer.points().size() == 1 && gap > shortest)) &&
         photographer.bytes() + bytes_of_a_pass < kMostPointBytes && photographer.try_pass(gap)) {
    gap = std::max(gap / 2, shortest);
  }
  return {std::move(photographer.points()), replica.memory().banks(),
          photographer.symbols().fingerprints()};
}

}  // namespace twinvm::experiment
