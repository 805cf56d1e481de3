#pragma once

#include "platforms/pc/backends.h"
#include "platforms/pc/console.h"

namespace twinvm::pc {

/// What the guest has said about the one command that it runs.
struct CommandReport {
  std::optional<int> status;

  Outcome outcome() const;

  void serialize(auto& archive) { archive(status); }
};

/// The disk that holds the command's script. The script writes to its last page, which needs
/// nothing of a guest but `dd`: first kBegins, and in the end the command's status. Only the
/// console's output between the two goes to standard output.
class CommandDisk : public MadeDisk {
 public:
  static constexpr std::string_view kBegins = "begins";

  CommandDisk(const AttachedDisk& disk, Console& console, CommandReport& report)
      : MadeDisk(disk), console_(console), report_(report) {}

  bool write(std::uint64_t offset, ByteView data) override;

 private:
  Console& console_;
  CommandReport& report_;
};

}  // namespace twinvm::pc
