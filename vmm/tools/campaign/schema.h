#pragma once

#include <string>
#include <string_view>
#include <vector>
#include "tools/campaign/sqlite.h"

namespace twinvm::campaign {

/// Whether the database holds a campaign, and is not just empty. Throws an Error if it is another
/// application's, or of a later format.
bool has_schema(const Database& database);

void create_schema(Database& database);

/// Columns for a SELECT. Those that an earlier format lacks are NULL, and if it lacks the whole
/// table there are none.
std::string select_list(const Database& database, const char* table,
                        const std::vector<std::string_view>& columns);
/// Brings it up to this format. Call it in a transaction, before rows are added.
void migrate_schema(Database& database);

}  // namespace twinvm::campaign
