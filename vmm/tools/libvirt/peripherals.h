#pragma once

#include "tools/libvirt/invocation.h"
#include "tools/libvirt/properties.h"

namespace twinvm::libvirt {

/// Reads the options that describe devices. QEMU's come in pairs: one defines the host's side and
/// gives it a name, and a later one plugs that into the machine.
class Peripherals {
 public:
  struct Option {
    std::string_view name;
    const char* first;  ///< What a first item with no name is.
    void (Peripherals::*take)(Properties&);
  };

  explicit Peripherals(Invocation& invocation) : invocation_(invocation) {}

  /// Null if the option is not one of these.
  static const Option* find(std::string_view name);

 private:
  struct Image {
    std::string path;
    bool read_only = false;
    std::string format = "raw";
    std::vector<std::filesystem::path> backing_files;
  };

  /// A tap, or else user networking.
  struct Network {
    int tap = -1;
  };

  void add_fd(Properties& given);
  void chardev(Properties& given);
  void blockdev(Properties& given);
  void netdev(Properties& given);
  void object(Properties& given);
  void audiodev(Properties& given);
  void mon(Properties& given);
  void qmp(Properties& given);
  void device(Properties& given);

  void plug_serial_port(Properties& given);
  void plug_disk(Properties& given);
  void plug_network_card(Properties& given);
  Place file_at(const std::string& path, bool append) const;

  Invocation& invocation_;
  std::map<std::string, int> descriptors_;  ///< By their paths, such as /dev/fdset/0.
  std::map<std::string, Chardev> chardevs_;
  std::map<std::string, Image> images_;
  std::map<std::string, Network> networks_;
  bool has_network_card_ = false;
};

}  // namespace twinvm::libvirt
