#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/experiment/golden.h"
#include "tools/experiment/model.h"

namespace twinvm::campaign {

/// All that goes into a golden run: a program or a kernel, and how it is recorded.
struct Subject {
  std::vector<std::string> command;
  std::string kernel;
  std::string initrd;
  std::string append;
  std::vector<std::string> disks;
  std::string network;
  std::uint64_t memory = 0;  ///< 0 leaves it to the kind of guest.
  unsigned cpus = 1;
  std::string cpu = "host";
  Duration interval = experiment::Golden::Settings{}.interval;
  unsigned points = experiment::Golden::Settings{}.points;

  /// Checksums, so that a rebuilt program or another input is not taken for the same campaign.
  std::string input;
  std::map<std::string, std::string> files;

  bool booted() const { return command.empty(); }

  /// Sets the checksums, from the input and from the files that the other fields name.
  void take_fingerprints(ByteView standard_input);

  /// As it was given on the command line.
  std::string title() const;
};

/// All that decides what experiment N is and how it is judged. Runs that agree on this belong in
/// one database, whatever their modes, jobs and shards.
struct Definition {
  Subject subject;
  experiment::Model model;
  std::uint64_t seed = 1;
  std::string judge;
};

/// Each field by its name, as JSON.
using Fields = std::map<std::string, std::string>;

Fields fields_of(const Definition& definition);
Definition definition_from(const Fields& fields);

/// Names a field in which they differ, as in "its seed is 1, not 2".
std::optional<std::string> difference(const Definition& stored, const Definition& wanted);

std::string checksum_text(ByteView bytes);

}  // namespace twinvm::campaign
