#pragma once

#include "tools/libvirt/run.h"

namespace twinvm::libvirt {

/// Save and restore. To libvirt they are migrations to and from a descriptor, which begin with a
/// command and end with an event.
class Migration {
 public:
  /// Runs one of TwinVM's own commands on the paused guest, with a descriptor.
  using Transfer = std::function<Answer(const std::string& command, const Fd& stream)>;

  Migration(bool incoming, Transfer transfer, control::Announcer announce)
      : incoming_(incoming), transfer_(std::move(transfer)), announce_(std::move(announce)) {}

  void add_commands(control::Commands& commands);

  /// Announces the end of a transfer, if it has come. Throws an Error if a restore has failed, as
  /// there is then no guest to run.
  void advance();

  /// Whether the guest's state has yet to arrive.
  bool incoming() const { return incoming_; }
  bool active() const { return answer_ != nullptr; }

 private:
  void begin(const std::string& command, const std::string& uri);
  Fd take_stream(const std::string& uri);
  void set_status(const std::string& status);

  bool incoming_;
  Transfer transfer_;
  control::Announcer announce_;
  std::map<std::string, Fd> descriptors_;
  Answer answer_;
  bool cancelled_ = false;
  Json report_ = Json::object();
};

}  // namespace twinvm::libvirt
