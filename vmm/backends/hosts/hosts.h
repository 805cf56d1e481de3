#pragma once

// Where a guest runs. This is the only place that tells the back ends apart.
//
//   const hosts::Kind host = hosts::choose(option, hosts::Need::program);
//   if (host == hosts::Kind::nested) return nested::relaunch();
//   const auto system = hosts::open(host);

#include "backends/cpu/system.h"

namespace twinvm::hosts {

/// The values of `--host`. `native` is the KVM of the machine that this process is on.
enum class Kind { automatic, native, direct, nested };

enum class Need {
  program,
  program_on_kvm,  ///< One whose control registers matter, or that only KVM is known to replay.
  kernel,
};

/// Throws an Error that lists the names.
Kind parse(std::string_view text);

/// Decides `automatic` by TWINVM_HOST, which is for programs only, or else by trying. It says why
/// if that leads to the nested host. Inside the nested host the answer is never `nested`. A guest
/// that has been stored comes with its `processor`.
Kind choose(Kind wanted, Need need, const std::optional<cpu::Cpuid>& processor = {});

/// Of what `choose` gave, as reports and recordings have it.
std::string_view name_of(Kind host);

/// Throws an Error that says why that back end cannot be used.
std::unique_ptr<cpu::System> open(Kind host);

/// Runs a tiny program on the direct back end, which takes about a millisecond.
cpu::Obstacle try_direct(const std::optional<cpu::Cpuid>& processor = {});

}  // namespace twinvm::hosts
