// What would be lost with an overlay.

#include <climits>
#include <filesystem>
#include <set>

#include "world/host_world.h"
#include "world/overlay/overlay.h"

namespace twinvm {
namespace {

/// A guest can nest folders more deeply than a recursion could follow.
void add_changed_entries(const world::Node& top, std::set<std::string>& paths) {
  std::vector<std::pair<const world::Node*, std::filesystem::path>> folders{{&top, top.origin}};
  while (!folders.empty()) {
    const auto [folder, place] = std::move(folders.back());
    folders.pop_back();
    for (const auto& [name, node] : folder->entries) {
      const std::filesystem::path path = place / name;
      struct stat original {};
      const bool new_folder = node && node->origin.empty() && !node->entries.empty();
      if (new_folder && path.native().size() < PATH_MAX) {
        folders.emplace_back(node.get(), path);
      } else if (node || ::lstat(path.c_str(), &original) == 0) {
        paths.insert(path);
      }
    }
  }
}

}  // namespace

std::vector<std::string> HostWorld::changed_in_overlay() {
  const Lock lock{mutex_};
  auto* overlay = dynamic_cast<world::Overlay*>(&handles_.file_system());
  if (overlay == nullptr) return {};
  std::set<std::string> paths;
  for (const world::NodePtr& node : overlay->tree().changed()) {
    if (node->entries.empty()) paths.insert(node->origin);
    add_changed_entries(*node, paths);
  }
  return {paths.begin(), paths.end()};
}

}  // namespace twinvm
