#pragma once

#include <sys/ioctl.h>

#include <cerrno>

#include "backends/kvm/abi.h"
#include "base/error.h"
#include "base/fd.h"

namespace twinvm::kvm {

int control(const Fd& fd, unsigned long request, const char* name, auto argument) {
  int result = 0;
  do {
    result = ::ioctl(fd.get(), request, argument);
  } while (result < 0 && errno == EINTR);
  return checked(result, name);
}

}  // namespace twinvm::kvm

/// An ioctl whose failure is an Error that names it.
#define TWINVM_IOCTL(fd, request, argument) ::twinvm::kvm::control(fd, request, #request, argument)
