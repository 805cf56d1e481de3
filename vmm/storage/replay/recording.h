#pragma once

// A recording is a guest's origin, a pair's first checkpoint, every step since, and the outcome.
// Its stream may hold other things before and after.

#include <deque>
#include <optional>
#include <string>

#include "engine/lockstep/record.h"
#include "storage/state/origin.h"

namespace twinvm::replay {

/// Writes a pair's history. A stream that is cut short is good up to a recent checkpoint.
class Recorder final : public Historian {
 public:
  /// `host` names the kind of host, as reports do.
  Recorder(state::Writer& writer, const state::Origin& origin, std::string_view host = {});

  void begin(const Image& image) override;
  void append(const Record& record) override;

  /// Ends the recording, but not the stream.
  void finish(const Outcome& outcome);

 private:
  void flush();

  state::Writer& writer_;
  std::vector<Record> batch_;
  std::size_t batch_bytes_ = 0;
};

/// What comes first in a recording, and says where it can be replayed.
struct Provenance {
  state::Origin origin;
  std::string host;
};

Provenance read_provenance(state::Reader& reader);

/// What a Recorder wrote. Its records are read as they are asked for.
class Recording {
 public:
  /// The reader must last until the outcome has been read.
  explicit Recording(state::Reader& reader);

  const state::Origin& origin() const { return provenance_.origin; }
  const Snapshot& first() const { return first_; }

  /// Null past the last one. Throws state::Damaged, each time, if the stream does not get that far.
  const Record* at(std::uint64_t position);

  /// Frees records that will not be asked for again.
  void forget_before(std::uint64_t position);

  /// Reads to the end and returns all that is not forgotten. Any thread may then call `at`.
  const std::deque<Record>& read_all();

  /// Set once the end has been read.
  const std::optional<Outcome>& outcome() const { return outcome_; }

 private:
  void read_chunk();

  state::Reader& reader_;
  Provenance provenance_;
  PagePool pool_;
  Snapshot first_;
  std::deque<Record> records_;
  std::uint64_t forgotten_ = 0;
  std::optional<Outcome> outcome_;
  std::optional<state::Damaged> damage_;
};

}  // namespace twinvm::replay
