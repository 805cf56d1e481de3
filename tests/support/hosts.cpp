#include "support/hosts.h"

#include <fstream>

namespace twinvm::test {

std::vector<pid_t> replicas_of(pid_t monitor) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc"}) {
    pid_t pid = 0;
    pid_t parent = 0;
    std::string name;
    char state = 0;
    std::ifstream{entry.path() / "stat"} >> pid >> name >> state >> parent;
    if (parent == monitor && name == "(twinvm-replica)" && state != 'Z') children.push_back(pid);
  }
  return children;
}

}  // namespace twinvm::test
