#pragma once

namespace twinvm::launch {

/// While it lives, keys reach the guest as they are typed, Ctrl-C among them. The terminal is put
/// back also if a signal kills TwinVM. It does nothing unless standard input is a terminal that has
/// this process in its foreground. There can be only one.
class RawTerminal {
 public:
  RawTerminal();
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal();
};

}  // namespace twinvm::launch
