#pragma once

#include "tools/images/volumes.h"

namespace twinvm::images {

/// A file on a volume.
struct Place {
  const Volume* volume = nullptr;
  std::string path;
};

/// What a boot loader would start.
struct Entry {
  std::string title;
  Place kernel;
  std::vector<Place> initrds;
  std::string arguments;
};

// Each of these gives the default entry of one kind of configuration, or throws an Error.

Entry default_of_grub(Volumes& volumes, const Place& configuration);
Entry default_of_extlinux(Volumes& volumes, const Place& configuration);

/// `root` is the folder that holds loader/entries, and ends in a slash.
Entry default_of_loader_entries(Volumes& volumes, const Place& root);

/// A file of the Boot Loader Specification. Its values are as they stand there.
struct LoaderEntry {
  std::string id;
  std::string title;
  std::string kernel;
  std::string initrds;
  std::string options;
};

/// The newest first.
std::vector<LoaderEntry> read_loader_entries(Volumes& volumes, const Place& root);

/// Its paths start at `root`, unless they name that themselves.
Entry resolve(const LoaderEntry& entry, const Place& root);

}  // namespace twinvm::images
