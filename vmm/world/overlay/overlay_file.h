#pragma once

#include <fcntl.h>

#include "world/overlay/tree.h"

namespace twinvm::world {

/// A node of an overlay, opened.
class OverlayFile final : public File {
 public:
  /// `original` is the host's file, open for reading.
  OverlayFile(Tree& tree, NodePtr node, int flags = O_PATH, FilePtr original = nullptr);
  ~OverlayFile() override;

  const NodePtr& node() const { return node_; }
  int flags() const { return flags_; }
  std::vector<Listed>& listing() { return listing_; }

  int descriptor() const override { return -1; }
  Reply perform(const Request& request) override;
  Found open(int flags, mode_t mode, mode_t umask) override;
  Found lookup(const std::string& name) override;
  Found create(const std::string& name, int flags, mode_t mode, mode_t umask) override;
  std::int64_t change_entry(const std::string& name, const Request& request) override;
  std::int64_t rename(const std::string& name, File& to, const std::string& new_name,
                      unsigned flags) override;
  std::int64_t link(File& source, const std::string& name) override;

 private:
  Found opened(const Tree::Entry& entry, int flags);
  Found open_regular(int flags);

  bool writable() const { return (flags_ & O_ACCMODE) != O_RDONLY; }
  std::int64_t size();
  Contents& own_contents();

  Reply read(std::int64_t offset, std::size_t size);
  std::int64_t write(std::int64_t& offset, ByteView bytes);
  std::int64_t merge(const Request& request);
  std::int64_t seek(std::int64_t offset, std::int64_t whence);
  std::int64_t resize(std::int64_t size);
  std::int64_t allocate(std::int64_t mode, std::int64_t offset, std::int64_t length);
  Reply list(std::size_t size);
  std::int64_t lock_file(std::int64_t operation);
  Reply lock_range(std::int64_t command, struct flock given);

  Tree& tree_;
  NodePtr node_;
  int flags_;
  FilePtr original_;
  std::int64_t offset_ = 0;
  std::vector<Listed> listing_;  ///< A directory as it was when reading began.
};

}  // namespace twinvm::world
