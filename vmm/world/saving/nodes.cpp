#include "world/saving/nodes.h"

#include "base/error.h"

namespace twinvm::world {
namespace {

constexpr const char* kOverlayFull = "the guest's overlay does not fit in this host's memory";

static_assert(Contents::kBlockSize == kPageSize);

NodePtr node_for(Tree& tree, const SavedNode& saved) {
  if (saved.origin.empty()) {
    NodePtr node = tree.make_unnamed(tree.root(), saved.status.st_mode).node;
    if (!node) fail("{}", kOverlayFull);
    tree.reserve(saved.status.st_ino);
    return node;
  }
  if (S_ISDIR(saved.status.st_mode)) return tree.directory_for(saved.origin);
  struct stat status {};
  if (::lstat(saved.origin.c_str(), &status) < 0) return std::make_shared<Node>();
  return tree.file_for(status, saved.origin);
}

void restore_contents(Contents& contents, const SavedContents& saved,
                      const Attachments::Blocks& blocks) {
  static constexpr std::array<std::uint8_t, kPageSize> kZeros{};
  for (const std::uint64_t offset : saved.blocks) {
    const auto found = blocks.find(Attachments::number_of(saved.id, offset));
    const ByteView block = found == blocks.end() ? ByteView{kZeros} : found->second;
    if (contents.write(nullptr, offset, block) < 0) fail("{}", kOverlayFull);
  }
  contents.resize(saved.size);
}

}  // namespace

std::size_t NodeTable::add(const NodePtr& node) {
  const auto [entry, is_new] = indices_.emplace(node.get(), saved_.size());
  const std::size_t index = entry->second;
  if (is_new) {
    saved_.emplace_back();
    SavedNode described = describe(*node);
    saved_[index] = std::move(described);
  }
  return index;
}

SavedNode NodeTable::describe(const Node& node) {
  SavedNode saved{
      .status = node.status, .origin = node.origin, .changed = node.changed, .name = node.name};
  if (node.link_target) saved.link_target = text_of(node.link_target->bytes());
  if (node.attributes) {
    auto& attributes = saved.attributes.emplace();
    for (const auto& [name, value] : *node.attributes) attributes[name] = value.bytes();
  }
  if (const NodePtr parent = node.parent.lock()) saved.parent = add(parent);
  for (const auto& [name, entry] : node.entries) {
    saved.entries[name] = entry ? std::optional{add(entry)} : std::nullopt;
  }
  if (node.contents) {
    const Attachments::Id id = attachments_.id_for(identity_of(node.status));
    auto& contents = saved.contents.emplace(
        SavedContents{node.contents->size(), node.contents->original_size(), {}, id});
    for (const auto& [offset, block] : node.contents->blocks()) {
      contents.blocks.push_back(offset);
      attachments_.add(id, offset, block.bytes());
    }
  }
  const bool shows_through = !node.contents || node.contents->original_size() != 0;
  struct stat original {};
  const bool synthetic = node.origin.starts_with("/proc/") || node.origin.starts_with("/sys/");
  if (shows_through && !synthetic && ::stat(node.origin.c_str(), &original) == 0 &&
      S_ISREG(original.st_mode)) {
    saved.stamp = stamp_of(original);
  }
  return saved;
}

std::vector<NodePtr> restore_nodes(Tree& tree, const std::vector<SavedNode>& saved,
                                   const Resumption& resumption) {
  std::vector<NodePtr> nodes;
  for (const SavedNode& one : saved) {
    if (one.stamp) verify_stamp(one.origin, *one.stamp, resumption);
    nodes.push_back(node_for(tree, one));
  }
  for (std::size_t index = 0; index < saved.size(); ++index) {
    const SavedNode& from = saved[index];
    Node& node = *nodes[index];
    node.status = from.status;
    node.origin = from.origin;
    node.changed = from.changed;
    node.parent = from.parent ? nodes.at(*from.parent) : nullptr;
    node.name = from.name;
    if (!from.link_target.empty()) {
      node.link_target = tree.budget().keep(copy_of(bytes_of_text(from.link_target)));
    }
    if (from.attributes) {
      auto& attributes = node.attributes.emplace();
      for (const auto& [name, value] : *from.attributes) {
        attributes.emplace(name, tree.budget().keep(value));
      }
    }
    for (const auto& [name, entry] : from.entries) {
      node.entries[name] = entry ? nodes.at(*entry) : nullptr;
    }
    if (!from.contents) continue;
    restore_contents(node.contents.emplace(tree.budget(), from.contents->original_size),
                     *from.contents, resumption.blocks);
  }
  return nodes;
}

}  // namespace twinvm::world
