#include "platforms/process/files/calls.h"

#include <vector>

namespace twinvm::process {

SystemCalls file_system_calls() {
  static const std::vector<SystemCall> kCalls = [] {
    std::vector<SystemCall> all;
    for (const SystemCalls family :
         {attribute_calls(), control_calls(), copy_calls(), descriptor_calls(), directory_calls(),
          epoll_calls(), event_calls(), ioctl_calls(), poll_calls(), notification_calls(),
          status_calls(), storage_calls(), transfer_calls()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    return all;
  }();
  return kCalls;
}

}  // namespace twinvm::process
