#pragma once

#include <atomic>
#include <mutex>

#include "base/health/health.h"
#include "engine/checkpoint/image.h"

namespace twinvm {

/// Keeps one replica's RAM sound between checkpoints. It patrols the pages that nothing has
/// written, takes in the host's memory errors, and repairs from the image.
///
/// It works on the replica's own thread while that is stopped, as only then are the log bits whole.
class Scrubber {
 public:
  /// Between two rounds of the patrol.
  static constexpr Duration kPeriod = 100ms;

  /// What the scrubbers of all the replicas share.
  struct Store {
    Image& image;
    std::mutex& mutex;  ///< Held by whoever changes the image.
    ras::Health& health;
    std::uint64_t rate = 0;  ///< Bytes a second, of each copy.
  };

  /// One of the scrubbers `checks_image` too.
  Scrubber(Replica& replica, PageSums& sums, std::string_view copy, Store store, bool checks_image)
      : replica_(replica), sums_(sums), copy_(copy), store_(store), checks_image_(checks_image) {}

  Instant due() const { return store_.rate == 0 ? kNever : last_round_ + kPeriod; }

  /// Makes a round, if one is due. `pristine` says that nothing has run since the replica's last
  /// checkpoint, so that log bits excuse nothing. Returns the bad pages that it could not repair.
  std::vector<PageNumber> patrol(bool pristine);

  /// Repairs a page that the host has lost, if the image has what it held.
  bool absorb(const Poison& poison, bool pristine);

  /// Does so for each error that is waiting, and returns the pages that only a rollback restores.
  const std::vector<PageNumber>& take_errors(bool pristine);
  /// The same before a rollback, with no attempt at repair.
  void give_up_lost_pages();
  bool has_lost_pages() const { return !lost_.empty(); }

  // These tell of damaged pages that have been put right. One that keeps failing is retired.

  /// The lost ones and these. Returns whether there were any.
  bool report_restored(std::span<const PageNumber> latent, ras::Action action);
  void report_in_image(PageNumber page, std::string_view detector);

  /// Any thread may ask.
  std::uint64_t passes() const { return passes_; }
  /// Says how many passes every copy has had.
  void count_passes(std::uint64_t passes);

 private:
  void lose(PageNumber page);
  void report(PageNumber page, ras::Severity severity, std::string_view detector,
              ras::Action action);
  bool mend(PageNumber page);
  void check_image(PageNumber page);
  void announce_repair(std::string_view copy, PageNumber page);

  Replica& replica_;
  PageSums& sums_;
  std::string_view copy_;
  Store store_;
  bool checks_image_;
  Instant last_round_ = Clock::now();
  PageNumber next_ = 0;
  std::atomic<std::uint64_t> passes_ = 0;
  std::uint64_t counted_passes_ = 0;
  std::vector<PageNumber> lost_;
};

}  // namespace twinvm
