#pragma once

#include "standby/surroundings.h"
#include "storage/state/origin.h"
#include "storage/state/stream.h"

// What a primary and its standby say to each other. Each way it is one state stream on a Link.

namespace twinvm::standby {

/// The first message on each wire. It is answered with a reason for refusing it, or an empty one.
struct Greeting {
  static constexpr std::uint64_t kVersion = 1;

  std::uint64_t version = kVersion;
  Pact pact = 0;
  Duration timeout{};
};

/// How the guest is run, as far as the standby has to know before it gets a copy.
struct Terms {
  state::Origin origin;
  bool overlay = false;
  bool allow_switch = false;
  std::string network;
  std::vector<std::string> forwards;

  void serialize(auto& archive) { archive(origin, overlay, allow_switch, network, forwards); }
};

namespace chunk {

/// Terms. It comes first.
constexpr state::Tag kTerms = state::tag("term");

// ---- A copy, which takes some rounds while the guest runs

/// The standby answers with the checksums of the pages that it has.
constexpr state::Tag kSums = state::tag("sums");
/// The platform's state, for its banks of RAM. A list of pages follows.
constexpr state::Tag kRound = state::tag("rnd.");
/// The World's description, before the first kBase. From then on the standby hears of every
/// request.
constexpr state::Tag kWorld = state::tag("wrld");
/// A ReplicaState and the digest of RAM. They complete the copy, and steps follow from there.
constexpr state::Tag kBase = state::tag("base");
/// The copy is of no use until the next kBase.
constexpr state::Tag kBreak = state::tag("brk.");

// ---- The log

/// Records, and a note on each: the Caster's, or a target's hot pages. The standby acknowledges
/// those that end with a checkpoint.
constexpr state::Tag kSteps = state::tag("step");
/// A request that shows outside, and a note. The primary serves it once this is acknowledged.
constexpr state::Tag kIntent = state::tag("will");
/// The reply to that, its checksum, and a note.
constexpr state::Tag kResult = state::tag("did.");

// ---- The end

/// The standby answers with its Shadow's obstacle, once it has made all steps so far.
constexpr state::Tag kProbe = state::tag("ask?");
/// The primary has stopped for good, and the standby is to go on.
constexpr state::Tag kHandover = state::tag("move");
/// The guest's Outcome.
constexpr state::Tag kOutcome = state::tag("outc");

}  // namespace chunk

// The standby takes over after a whole timeout of silence. The primary gives it up sooner, and so
// keeps the guest when only the network has failed. If it cannot even do that, its Fence ends it
// in time for a write that is under way to land.
constexpr Duration doubt_after(Duration timeout) { return timeout * 7 / 10; }
constexpr Duration fence_after(Duration timeout) { return timeout * 9 / 10; }

}  // namespace twinvm::standby
