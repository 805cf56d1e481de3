#pragma once

#include <cstdint>
#include <string>

namespace twinvm::test {

/// A fresh seed, or the one in TWINVM_TEST_SEED. Prints it, so that a failure can be repeated.
std::uint64_t seed();

/// Bytes of every value, the same for the same seed.
std::string random_bytes(std::size_t count, std::uint64_t seed);

}  // namespace twinvm::test
