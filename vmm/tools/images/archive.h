#pragma once

#include <map>
#include <string>

#include "base/bytes.h"

namespace twinvm::images {

/// Packs files, given by name, in a format and with options as libarchive has them. Only their
/// owner may read or run them. The result is whole pages.
Bytes make_archive(const char* format, const char* options,
                   const std::map<std::string, std::string>& files);

}  // namespace twinvm::images
