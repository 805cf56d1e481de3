#include "support/scratch.h"

#include <fcntl.h>

#include "base/fd.h"

namespace twinvm::test {

std::string Scratch::write(std::string_view name, std::string_view contents) const {
  std::string path = *this / name;
  write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), bytes_of_text(contents), path);
  return path;
}

std::string Scratch::read(std::string_view name) const {
  return std::string{text_of(read_file(*this / name))};
}

}  // namespace twinvm::test
