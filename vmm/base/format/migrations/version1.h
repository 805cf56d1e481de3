#pragma once

#include "base/bytes.h"

// Where the bytes of version 1 differ from today's in more than the fields that `since` lists.
// docs/formats.md has the whole list.
namespace twinvm::version1 {

/// A PC's description had no VersionMark. It could end before its monitoring, and the PC then had
/// none.
void complete_pc_description(Bytes& description);

// A program's state had no header, and ended before its poisoned pages if there were none. The
// checksums in a recording are of that form, so a program that is replayed keeps to it.

bool is_bare_program_state(ByteView state);
Bytes frame_program_state(ByteView bare);
Bytes bare_program_state(ByteView framed, bool has_poisoned_pages);

}  // namespace twinvm::version1
