#pragma once

#include "tools/campaign/report/markup.h"
#include "tools/campaign/report/summary.h"

namespace twinvm::campaign {

/// What a page opens with: what to protect, what hardening has gained, and the annotated source.
Markup answer_sections(const Summary& summary);

}  // namespace twinvm::campaign
