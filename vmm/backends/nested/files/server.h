#pragma once

#include <thread>

#include "base/fd.h"

namespace twinvm::nested::files {

/// Serves the host's files to the nested host: FUSE over a stream, on a thread of its own.
///
/// QEMU's 9p server would grant every lock without taking it, and loses track of open files that
/// are removed. Its virtiofsd needs root.
///
/// It clears this process's umask, since the kernel inside applies the command's own.
class Server {
 public:
  /// With `uncached`, every read and write goes to the host's file.
  Server(Fd stream, bool uncached);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

 private:
  Fd stream_;
  std::thread thread_;
};

}  // namespace twinvm::nested::files
