#pragma once

// What the process outside and the agent inside say to each other. Both are the same program, so
// there are no versions.

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <termios.h>

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "base/format/raw.h"

namespace twinvm::nested {

/// Exists only inside. Holds a file for each name handed over, with the descriptor's number in it.
constexpr const char* kHandoverFolder = "/dev/twinvm";

/// Exists if the job has `lone_guest` set.
constexpr const char* kLoneGuestMark = "/dev/twinvm/.lone-guest";

using ChannelId = std::uint32_t;

/// Something that the command finds open when it starts.
struct Descriptor {
  enum class Kind { kInput, kOutput, kTerminal, kStream, kDatagrams, kListener, kFile };

  Kind kind = Kind::kInput;
  std::vector<int> numbers;  ///< Several after a redirection such as 2>&1.
  std::string name;          ///< If it was handed over.

  // A file needs no channel: it is opened again inside.
  std::string path;
  int flags = 0;
  off_t offset = 0;

  ChannelId channel() const { return numbers.front(); }

  void serialize(auto& archive) { archive(kind, numbers, name, path, flags, offset); }
};

/// What a process inherits, apart from descriptors.
struct Heritage {
  std::vector<std::string> environment;
  std::string directory;
  uid_t user = 0;
  gid_t group = 0;
  std::vector<gid_t> groups;
  mode_t umask = 0;
  std::vector<int> ignored_signals;
  std::array<rlimit, RLIM_NLIMITS> limits{};

  void serialize(auto& archive) {
    archive(environment, directory, user, group, groups, umask, ignored_signals, raw(limits));
  }
};

/// From the agent: the first message.
struct Ready {
  void serialize(auto& /*archive*/) {}
};

/// The answer to Ready. The machine was resumed from a saved state, so it needs the time and fresh
/// randomness as well.
struct Start {
  std::vector<std::string> arguments;
  Heritage heritage;
  std::vector<Descriptor> descriptors;
  bool lone_guest = false;
  termios terminal{};
  winsize window{};
  std::string hostname;
  Duration time{};
  std::array<std::uint8_t, 64> entropy{};

  void serialize(auto& archive) {
    archive(arguments, heritage, descriptors, lone_guest, raw(terminal), raw(window), hostname,
            time, entropy);
  }
};

struct Signal {
  int number = 0;
  bool whole_group = false;

  void serialize(auto& archive) { archive(number, whole_group); }
};

struct Resize {
  winsize window{};

  void serialize(auto& archive) { archive(raw(window)); }
};

/// A client connected to a listener outside.
struct Connect {
  ChannelId listener = 0;
  ChannelId connection = 0;

  void serialize(auto& archive) { archive(listener, connection); }
};

/// A descriptor was sent over a socket outside, with the data that comes next on `carrier`.
struct Enclose {
  ChannelId carrier = 0;
  ChannelId channel = 0;
  Descriptor descriptor;

  void serialize(auto& archive) { archive(carrier, channel, descriptor); }
};

/// From the agent: the command was suspended.
struct Stopped {
  void serialize(auto& /*archive*/) {}
};

/// From the agent: the command has ended and its files are written. Channels may still hold output.
struct Ended {
  int status = 0;
  std::string complaint;         ///< Why it could not start.
  std::map<int, off_t> offsets;  ///< Where it left each file that it was given open.

  void serialize(auto& archive) { archive(status, complaint, offsets); }
};

using Message = std::variant<Ready, Start, Signal, Resize, Connect, Enclose, Stopped, Ended>;

Bytes encode(const Message& message);
Message decode(ByteView bytes);

}  // namespace twinvm::nested
