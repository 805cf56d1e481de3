// What a database keeps of the program itself.

#include "tools/campaign/schema.h"
#include "tools/campaign/store.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {

std::vector<experiment::Candidate> Store::candidates() const {
  std::vector<experiment::Candidate> all;
  if (select_list(database_, "objects", {"id"}).empty()) return all;
  for (Statement rows =
           database_.query("SELECT name, kind, source, bytes, live FROM objects ORDER BY id");
       rows.step();) {
    all.push_back({printable(rows.text(0)), printable(rows.text(1)), printable(rows.text(2)),
                   static_cast<std::uint64_t>(rows.integer(3)), rows.real(4)});
  }
  return all;
}

void Store::add(std::span<const experiment::Candidate> candidates) {
  if (candidates.empty()) return;
  Transaction transaction{database_};
  migrate_schema(database_);
  for (std::size_t id = 0; const experiment::Candidate& each : candidates) {
    database_.change("INSERT OR IGNORE INTO objects VALUES (?, ?, ?, ?, ?, ?)", id++,
                     printable(each.name), each.kind, printable(each.source), each.bytes,
                     each.live);
  }
  transaction.commit();
}

Store::Sources Store::sources() const {
  Sources all;
  if (select_list(database_, "sources", {"path"}).empty()) return all;
  for (Statement rows = database_.query("SELECT path, text FROM sources"); rows.step();)
    all[printable(rows.text(0))] = rows.text(1);
  return all;
}

void Store::add(const Sources& sources) {
  if (sources.empty()) return;
  Transaction transaction{database_};
  migrate_schema(database_);
  for (const auto& [path, text] : sources)
    database_.change("INSERT OR IGNORE INTO sources VALUES (?, ?)", printable(path),
                     bytes_of_text(text));
  transaction.commit();
}

}  // namespace twinvm::campaign
