#pragma once

#include <memory>

#include "tools/experiment/result.h"
#include "world/request.h"

namespace twinvm::experiment {

/// Parts of a file by their offsets. None touches another.
using Pieces = std::map<std::uint64_t, Bytes>;

void put(Pieces& pieces, std::uint64_t offset, ByteView bytes);
std::uint64_t end_of(const Pieces& pieces);

/// Copies what is known of a range into `buffer`, and leaves the rest of that alone.
void get(const Pieces& pieces, std::uint64_t offset, ByteSpan buffer);

/// What a guest's requests have done to its files and streams, worked out from the requests alone.
class Files {
 public:
  struct File {
    std::string first_name;  ///< By which its old contents are known.
    Pieces written;
    bool changed = false;
    std::uint64_t kept = UINT64_MAX;  ///< How much of the old contents no truncation has cut.
  };

  struct Open {
    std::shared_ptr<File> file;
    std::uint64_t offset = 0;
    bool append = false;
  };

  void observe(const Request& request, const Reply& reply);

  /// A handle that no request opened was there from the start.
  Open& operator[](Handle handle);

  /// The name that a handle and a path stand for.
  std::string name_of(Handle handle, const std::string& path);
  bool has(const std::string& name) const { return named_.contains(name); }

  Output output(int exit_status) const;

 private:
  std::shared_ptr<File> file_named(const std::string& name);
  void open(const Request& request, Handle handle);
  void note(std::string_view what, const Request& request);

  std::map<Handle, Open> open_;
  std::map<std::string, std::shared_ptr<File>> named_;
};

}  // namespace twinvm::experiment
