#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace twinvm::libvirt {

/// A file or a listening socket: one that libvirt has opened, or else its path.
struct Place {
  int fd = -1;
  std::string path;
  bool append = false;

  bool operator==(const Place&) const = default;
};

/// The far end of a serial port or a monitor, which QEMU calls a character device.
struct Chardev {
  enum class Kind { null, pty, file, socket };

  std::string id;
  Kind kind = Kind::null;
  Place place;
  std::optional<Place> log;
};

/// What a QEMU command line asks for.
struct Invocation {
  bool probe = false;  ///< No machine: libvirt only asks what the emulator can do.
  bool daemonize = false;
  std::string pidfile;

  std::vector<std::string> boot;  ///< Options of `twinvm boot`.
  /// Of each qcow2 image, as the domain has them. Its header must say the same.
  std::map<std::string, std::vector<std::filesystem::path>> backing_files;
  int tap = -1;
  std::vector<Place> monitors;
  Chardev serial;

  bool paused = false;
  bool incoming = false;        ///< A saved state is to come.
  bool outlives_guest = false;  ///< After a power-off, wait to be reset or ended.
  bool dumps_memory = true;     ///< If the host's kernel writes a core file of this process.

  /// Where libvirt keeps this run's own files. It deletes that folder afterwards.
  std::filesystem::path private_folder;
};

/// Whether these arguments begin as libvirt's for QEMU do, and no command of `twinvm`.
bool is_for_qemu(const std::vector<std::string>& arguments);

/// Throws an Error that names the first thing asked for that TwinVM lacks. Options with two dashes
/// are those of `twinvm boot`. It opens nothing.
Invocation parse_invocation(const std::vector<std::string>& arguments);

}  // namespace twinvm::libvirt
