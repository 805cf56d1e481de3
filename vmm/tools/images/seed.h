#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"

namespace twinvm::images {

/// The disk from which cloud-init takes its settings: an ISO 9660 image with the label "cidata".
/// `user_data` is a path, or empty. Throws an Error for a file that cloud-init would pass over.
Bytes make_seed(const std::string& user_data, const std::vector<std::string>& key_files);

}  // namespace twinvm::images
