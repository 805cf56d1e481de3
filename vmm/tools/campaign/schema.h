#pragma once

#include "tools/campaign/sqlite.h"

namespace twinvm::campaign {

/// Whether the database holds a campaign, and is not just empty. Throws an Error if it is another
/// application's, or of a later format.
bool has_schema(const Database& database);

void create_schema(Database& database);

}  // namespace twinvm::campaign
