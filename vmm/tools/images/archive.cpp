#include "tools/images/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <algorithm>

#include <memory>

#include "base/address.h"
#include "base/error.h"

namespace twinvm::images {

Bytes make_archive(const char* format, const char* options,
                   const std::map<std::string, std::string>& files) {
  Bytes packed;
  const auto append = [](archive*, void* to, const void* data, std::size_t size) -> la_ssize_t {
    std::copy_n(static_cast<const std::uint8_t*>(data), size,
                std::back_inserter(*static_cast<Bytes*>(to)));
    return static_cast<la_ssize_t>(size);
  };
  const std::unique_ptr<archive, int (*)(archive*)> owner{::archive_write_new(),
                                                          ::archive_write_free};
  archive* writer = owner.get();
  const auto require = [&](bool succeeded) {
    const char* reason = ::archive_error_string(writer);
    if (!succeeded)
      fail("cannot make an {} image: {}", format, reason != nullptr ? reason : "a write failed");
  };
  require(::archive_write_set_format_by_name(writer, format) == ARCHIVE_OK &&
          ::archive_write_set_options(writer, options) == ARCHIVE_OK &&
          ::archive_write_open(writer, &packed, nullptr, append, nullptr) == ARCHIVE_OK);
  for (const auto& [name, contents] : files) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry{::archive_entry_new(),
                                                                         ::archive_entry_free};
    ::archive_entry_set_pathname(entry.get(), name.c_str());
    ::archive_entry_set_mode(entry.get(), AE_IFREG | S_IRUSR | S_IXUSR);
    ::archive_entry_set_nlink(entry.get(), 1);
    ::archive_entry_set_size(entry.get(), std::ssize(contents));
    require(::archive_write_header(writer, entry.get()) == ARCHIVE_OK &&
            ::archive_write_data(writer, contents.data(), contents.size()) == std::ssize(contents));
  }
  require(::archive_write_close(writer) == ARCHIVE_OK);
  packed.resize(round_up(packed.size(), kPageSize));
  return packed;
}

}  // namespace twinvm::images
