#pragma once

#include "backends/nested/channel.h"
#include "backends/nested/protocol.h"

namespace twinvm::nested {

/// The user's terminal, of which the command has a twin inside. Only one of the two may edit, echo
/// and translate. Where the command is in the foreground with both stdin and stdout on it, that is
/// the twin, and this one is raw. Otherwise other programs are using this one, and it stays as it
/// is.
class Terminal {
 public:
  explicit Terminal(const Descriptor& descriptor);
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { release(); }

  Endpoint endpoint() const;
  ChannelId channel() const { return descriptor_.channel(); }

  termios settings_inside() const;
  winsize window() const;

  /// False while this process is in the background, where it may not read.
  bool foreground() const;

  /// Makes it raw, if it should be and is not.
  void claim();
  void release();

 private:
  bool has(int fd) const;

  Descriptor descriptor_;
  Fd fd_;
  termios settings_{};
  bool ours_alone_;
  bool raw_ = false;
};

}  // namespace twinvm::nested
