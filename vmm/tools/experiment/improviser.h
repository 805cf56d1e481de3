#pragma once

#include <deque>
#include <random>

#include "engine/lockstep/record.h"
#include "tools/experiment/files.h"

namespace twinvm::experiment {

/// All that the golden run learnt of the host.
struct Knowledge {
  explicit Knowledge(const std::deque<Record>& records);

  struct Answer {
    std::uint64_t position = 0;
    const Reply* reply = nullptr;
  };

  std::map<Checksum, std::vector<Answer>> answers;  ///< By what was asked.
  std::map<std::string, Pieces> contents;           ///< Of files before the run, as far as it read.
  Files files;                                      ///< As it left them.
};

/// Stands in for the host once a faulty guest asks what the golden run did not. It goes by what
/// that run learnt and by nothing else, so it gives the same answers every time and changes
/// nothing.
class Improviser {
 public:
  /// Takes over from the golden run at `position`.
  Improviser(const std::deque<Record>& records, const Knowledge& knowledge, std::uint64_t position,
             bool booted);

  /// Must be shown every request from there on, whoever answered it.
  void observe(const Request& request, const Reply& reply);

  /// Recorded replies before this have been used.
  void set_position(std::uint64_t position) { position_ = position; }

  Reply answer(const Request& request);

  /// Whether this reads back something that was written, so that a recorded reply will not do.
  bool reads_back(const Request& request);

  /// The monotonic clock. It moves when it is read, and when it is told to.
  Instant now() const { return now_; }
  void wait_until(Instant time) { now_ = std::max(now_, time); }

  const Files& files() const { return files_; }

 private:
  struct Reading {
    Duration value{};
    Instant at;
  };

  const Reply* recorded(const Request& request, bool again);
  Reply read_clock(const Request& request);
  Reply read(const Request& request);
  Reply seek(const Request& request);
  Reply watch(const Request& request);
  Reply open(const Request& request);
  const Pieces& old_contents(const Files::File& file) const;
  std::uint64_t size_of(const Files::File& file) const;

  const Knowledge& knowledge_;
  const bool booted_;
  std::uint64_t position_;
  Files files_;
  std::map<Checksum, std::size_t> used_;
  Instant now_;
  std::map<std::int64_t, Reading> clocks_;
  std::int64_t next_handle_ = 1LL << 32;  ///< Clear of the recorded ones.
  std::minstd_rand random_;               // NOLINT(cert-msc32-c,cert-msc51-cpp): it must repeat.
};

}  // namespace twinvm::experiment
