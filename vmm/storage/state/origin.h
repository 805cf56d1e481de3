#pragma once

#include <memory>

#include "backends/cpu/system.h"
#include "engine/replica/platform.h"
#include "storage/state/stream.h"

namespace twinvm::state {

/// What never changes about a guest: all that is needed, beside its state, to run it again.
struct Origin {
  bool booted = false;
  Bytes description;
  cpu::Cpuid processor;  ///< As the guest has seen it.

  void serialize(auto& archive) { archive(booted, description, processor); }
};

Origin origin_of(const Guest& guest, const cpu::System& system);

void write_origin(Writer& writer, const Origin& origin);
Origin read_origin(Reader& reader);

/// Makes the guest again, with the same handles for its devices. It needs no back end. Its replicas
/// must come from a System that has been told to `imitate` the origin's processor.
std::unique_ptr<Guest> revive(const Origin& origin);

}  // namespace twinvm::state
