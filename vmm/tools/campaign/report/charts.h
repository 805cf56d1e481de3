#pragma once

#include "tools/campaign/report/markup.h"
#include "tools/campaign/report/summary.h"

namespace twinvm::campaign {

// Inline SVG, coloured by the page's classes for outcomes. Each is empty if it has nothing to show.

/// A value and its interval, on a scale from 0 to `full`.
Markup interval_bar(const Estimate& estimate, double full, std::string_view colour);

/// The shares of all outcomes.
Markup outcome_bar(const Tally& tally);

/// Registers by their bits.
Markup register_map(const Variant& variant);

/// Memory by time.
Markup memory_map(const Variant& variant);

/// On a logarithmic scale of time.
Markup histogram(const Times& times);

}  // namespace twinvm::campaign
