#include "platforms/pc/loader/bz_image.h"

#include <archive.h>
#include <asm/bootparam.h>

#include <cstddef>
#include <memory>

#include "base/error.h"

namespace twinvm::pc {
namespace {

constexpr std::size_t kHeaderOffset = offsetof(boot_params, hdr);
constexpr std::size_t kMagicOffset = kHeaderOffset + offsetof(setup_header, header);
constexpr std::string_view kMagic = "HdrS";
constexpr std::uint16_t kFirstVersionWith64BitFlag = 0x020c;
constexpr std::size_t kSectorSize = 512;
constexpr std::string_view kGzipMagic = "\x1f\x8b";

/// Every payload ends with its unpacked size. Only gzip counts that as part of its own format.
Bytes decompress(ByteView payload) {
  const auto size = load<std::uint32_t>(payload, payload.size() - sizeof(std::uint32_t));
  if (size > kGiB) fail("the bzImage is damaged: its payload claims to hold {} bytes", size);
  if (!text_of(payload).starts_with(kGzipMagic))
    payload = payload.first(payload.size() - sizeof size);

  const std::unique_ptr<archive, int (*)(archive*)> owner{::archive_read_new(),
                                                          ::archive_read_free};
  archive* reader = owner.get();
  for (const auto support :
       {::archive_read_support_filter_gzip, ::archive_read_support_filter_xz,
        ::archive_read_support_filter_lz4, ::archive_read_support_filter_zstd,
        ::archive_read_support_filter_bzip2, ::archive_read_support_filter_lzma,
        ::archive_read_support_format_raw}) {
    support(reader);
  }
  const auto fail_damaged = [&] {
    const char* reason = ::archive_error_string(reader);
    fail("the bzImage is damaged: {}", reason != nullptr ? reason : "its payload ends early");
  };

  archive_entry* entry = nullptr;
  if (::archive_read_open_memory(reader, payload.data(), payload.size()) != ARCHIVE_OK ||
      ::archive_read_next_header(reader, &entry) != ARCHIVE_OK) {
    fail_damaged();
  }
  if (::archive_filter_code(reader, 0) == ARCHIVE_FILTER_NONE) {
    fail("the bzImage is compressed with none of gzip, xz, lz4, zstd, bzip2 and lzma");
  }
  // Asking for more than there is makes the reader go on to the stream's own checksum.
  Bytes contents(size + 1);
  if (::archive_read_data(reader, contents.data(), contents.size()) != size) fail_damaged();
  contents.pop_back();
  return contents;
}

}  // namespace

bool is_bz_image(ByteView file) {
  return file.size() > kMagicOffset && text_of(file.subspan(kMagicOffset)).starts_with(kMagic);
}

BzImage unpack_bz_image(ByteView file) {
  const auto header = load<setup_header>(file, kHeaderOffset);
  if (header.version < kFirstVersionWith64BitFlag || (header.xloadflags & XLF_KERNEL_64) == 0) {
    fail("this bzImage is not a 64-bit Linux");
  }
  const std::uint64_t start = (header.setup_sects + 1) * kSectorSize + header.payload_offset;
  if (!fits(start, header.payload_length, file.size())) {
    fail("the bzImage is truncated: it has {} bytes and needs {}", file.size(),
         start + header.payload_length);
  }
  // The header ends where the short jump before its magic leads.
  const std::size_t size =
      std::min(kMagicOffset + file[kMagicOffset - 1] - kHeaderOffset, sizeof header);
  return {copy_of(file.subspan(kHeaderOffset, size)),
          decompress(file.subspan(start, header.payload_length))};
}

}  // namespace twinvm::pc
