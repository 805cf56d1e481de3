#include "support/scratch.h"

#include <fcntl.h>

#include <cstdlib>

#include "base/error.h"
#include "base/fd.h"

namespace twinvm::test {

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "twinvm-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) fail_errno("mkdtemp");
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Scratch::write(std::string_view name, std::string_view contents) const {
  std::string path = *this / name;
  write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), bytes_of_text(contents), path);
  return path;
}

std::string Scratch::read(std::string_view name) const {
  return std::string{text_of(read_file(*this / name))};
}

}  // namespace twinvm::test
