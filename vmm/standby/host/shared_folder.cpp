#include "standby/host/shared_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <gnutls/crypto.h>
#include <sys/stat.h>

#include <thread>

#include "base/error.h"
#include "base/fd.h"
#include "base/finally.h"
#include "base/private_file.h"

namespace twinvm::standby {
namespace {

constexpr std::size_t kKeySize = 32;

constexpr const char* kUnclaimed = "open";
constexpr const char* claimed_by(Party party) {
  return party == Party::primary ? "primary" : "standby";
}

void fill_randomly(ByteSpan bytes) {
  if (::gnutls_rnd(GNUTLS_RND_KEY, bytes.data(), bytes.size()) < 0)
    fail("there are no random numbers");
}

void make_key(const std::filesystem::path& path) {
  std::string draft = path.native() + "-XXXXXX";
  const Fd file{checked(::mkostemp(draft.data(), O_CLOEXEC), path.native())};
  const Finally remove{[&] { ::unlink(draft.c_str()); }};
  Bytes key(kKeySize);
  fill_randomly(key);
  write_all(file.get(), key, path.native());
  checked(::fsync(file.get()), path.native());
  // The other host may be making one too, and the first counts.
  if (::link(draft.c_str(), path.c_str()) < 0 && errno != EEXIST) fail_errno(path.native());
}

void require_private(const std::filesystem::path& path, mode_t forbidden) {
  struct stat status {};
  checked(::stat(path.c_str(), &status), path.native());
  if (status.st_uid == ::geteuid() && (status.st_mode & forbidden) == 0) return;
  fail("{} must be this user's alone, as whoever has its key can read the guest and take it over",
       path.native());
}

bool is_there(const std::filesystem::path& path) {
  // Unlike stat, this asks a file server and not the cache.
  return Fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC)}.get() >= 0;
}

}  // namespace

SharedFolder::SharedFolder(const std::filesystem::path& path) : path_(absolute(path)) {
  const std::filesystem::path key = path_ / "key";
  if (std::error_code ignored; !exists(path_, ignored)) make_private_folder(path_);
  if (!is_directory(path_)) fail("{} is not a folder", path_.native());
  require_private(path_, S_IWGRP | S_IWOTH);
  if (!is_there(key)) make_key(key);
  require_private(key, S_IRWXG | S_IRWXO);
  if (!is_regular_file(key) || file_size(key) != kKeySize)
    fail("{} is not a key of TwinVM's; give --shared a folder of its own", key.native());
  key_ = read_file(key);
}

std::filesystem::path SharedFolder::file_of(Pact pact, std::string_view state) const {
  return path_ / fmt::format("{:016x}.{}", pact, state);
}

Pact SharedFolder::open() {
  Pact pact = 0;
  fill_randomly(writable_bytes_of(pact));
  const std::filesystem::path file = file_of(pact, kUnclaimed);
  checked(::fsync(create_private(file, O_EXCL).get()), file.native());
  return pact;
}

bool SharedFolder::is_open(Pact pact) { return is_there(file_of(pact, kUnclaimed)); }

bool SharedFolder::claim(Pact pact, Party party) {
  const std::filesystem::path unclaimed = file_of(pact, kUnclaimed);
  const std::filesystem::path own = file_of(pact, claimed_by(party));
  const std::filesystem::path other =
      file_of(pact, claimed_by(party == Party::primary ? Party::standby : Party::primary));
  for (bool told = false;; std::this_thread::sleep_for(100ms)) {
    // A file server may report a failure for a rename that it has made, so only the names count.
    const int error = ::rename(unclaimed.c_str(), own.c_str()) < 0 ? errno : 0;
    if (is_there(own)) {
      ::fsync(Fd{::open(path_.c_str(), O_RDONLY | O_CLOEXEC)}.get());
      return true;
    }
    if (is_there(other)) return false;
    if (std::exchange(told, true)) continue;
    say(
        fmt::format("the guest waits until it is known which host goes on. {}: {}. If the other "
                    "has stopped for good, make the file {}",
                    unclaimed.native(), describe_errno(error), own.native()));
  }
}

void SharedFolder::forget(Pact pact) {
  for (const char* state : {kUnclaimed, claimed_by(Party::primary)})
    ::unlink(file_of(pact, state).c_str());
}

}  // namespace twinvm::standby
