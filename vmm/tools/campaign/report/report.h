#pragma once

#include <string>

#include "tools/campaign/outputs.h"
#include "tools/campaign/report/summary.h"

namespace twinvm::campaign {

// The forms of a report, each in the file of its name.

std::string as_table(const Summary& summary);
std::string as_json(const Summary& summary);
/// One page that needs no other file, no network and no script.
std::string as_html(const Summary& summary);
using TextSink = std::function<void(std::string_view)>;
/// A line for each experiment.
void write_csv(std::span<const Store> stores, const TextSink& sink);

/// An experiment that was run again.
struct Rerun {
  Row row;
  Verdict stored = Verdict::masked;
  std::vector<Deviation> deviations;
};

std::string as_table(const Rerun& rerun);
std::string as_json(const Rerun& rerun);

/// "rax, bit 7", or "table (.bss of sort) at 0x4a1000, bits 3 4".
std::string describe_place(const experiment::Result& result);

}  // namespace twinvm::campaign
