#pragma once

#include <string>
#include <string_view>

#include "base/private_file.h"

namespace twinvm::test {

/// A temporary folder for the files of a test.
class Scratch : public TemporaryFolder {
 public:
  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view contents) const;
  std::string read(std::string_view name) const;
};

}  // namespace twinvm::test
