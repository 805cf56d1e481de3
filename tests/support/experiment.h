#pragma once

#include <memory>
#include <string>

#include "support/product.h"
#include "support/report.h"
#include "support/scratch.h"

namespace twinvm::test {

/// After this many checkpoints, a page that was written once has lost its log bit.
constexpr int kCoolingCheckpoints = 10;

/// A run under `twinvm exec` that leaves a report and events, and has a control socket.
class Experiment {
 public:
  /// Runs to the end, in the scratch directory.
  Outcome run(Command command, Arguments options = {});

  /// Starts, and returns once the control socket answers.
  Running& start(Command command, Arguments options = {});

  /// `twinvm ctl SOCKET WORDS`.
  Outcome ctl(const Arguments& words) const;

  /// Returns once the fault has landed. The test fails if it does not.
  void inject(const std::string& spec) const;

  /// Takes checkpoints until the pages that the guest leaves alone have lost their log bits.
  void cool_pages() const;

  /// `ctl status` of the running guest.
  Report status() const;

  Report report() const { return Report{scratch_ / "report"}; }
  std::string events() const { return scratch_.read("events"); }
  std::string socket() const { return scratch_ / "qmp"; }
  const Scratch& scratch() const { return scratch_; }

 private:
  Command prepare(Command command, Arguments options) const;

  Scratch scratch_;
  std::unique_ptr<Running> running_;
};

/// An amount of work, cut down where this test runs under emulation.
std::string scaled(std::uint64_t amount);

/// Text that compresses about as well as a log file does.
std::string wordy_text(std::size_t size, std::uint64_t seed);

}  // namespace twinvm::test
