#pragma once

#include <filesystem>

#include "standby/surroundings.h"

namespace twinvm::standby {

/// The folder of --shared. It holds the key of the link, and a file for each pact, which a party
/// claims by renaming it.
class SharedFolder final : public Arbiter {
 public:
  /// Makes the folder and its key, unless they are there. Throws an Error if others could read or
  /// replace that.
  explicit SharedFolder(const std::filesystem::path& path);

  const Bytes& key() const { return key_; }

  Pact open() override;
  bool is_open(Pact pact) override;
  bool claim(Pact pact, Party party) override;
  void forget(Pact pact) override;

 private:
  std::filesystem::path file_of(Pact pact, std::string_view state) const;

  std::filesystem::path path_;
  Bytes key_;
};

}  // namespace twinvm::standby
