#include "support/seed.h"

#include <cstdlib>
#include <iostream>
#include <random>

#include "base/units.h"

namespace twinvm::test {

std::uint64_t seed() {
  const char* chosen = std::getenv("TWINVM_TEST_SEED");
  const std::uint64_t value = chosen != nullptr ? parse_number(chosen) : std::random_device{}();
  std::cout << "TWINVM_TEST_SEED=" << value << std::endl;
  return value;
}

std::string random_bytes(std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::string bytes(count, 0);
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

}  // namespace twinvm::test
