#pragma once

#include "tools/campaign/sqlite.h"

namespace twinvm::campaign {

/// Whether the database holds a campaign, and is not just empty. Throws an Error if it is another
/// application's, or of a later format.
bool has_schema(const Database& database);

void create_schema(Database& database);

/// Format 1 lacks the columns `process` and `program`.
bool names_processes(const Database& database);
/// Brings it up to this format. Call it in a transaction, before rows are added.
void migrate_schema(Database& database);

}  // namespace twinvm::campaign
