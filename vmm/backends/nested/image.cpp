#include "backends/nested/image.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>

#include <array>
#include <cstdlib>

#include "base/checksum.h"
#include "base/child.h"
#include "base/error.h"
#include "base/private_file.h"

namespace twinvm::nested {
namespace {

namespace fs = std::filesystem;

struct RecipeFile {
  std::string_view name;
  std::string_view text;
};

constexpr std::array kRecipe{
#include "recipe.inc"
};

fs::path cache_home() {
  const auto absolute = [](const char* path) { return path != nullptr && path[0] == '/'; };
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); absolute(cache)) return cache;
  if (const char* home = std::getenv("HOME"); absolute(home)) return fs::path{home} / ".cache";
  if (const passwd* user = ::getpwuid(::geteuid())) return fs::path{user->pw_dir} / ".cache";
  fail("the nested host needs a cache folder: set XDG_CACHE_HOME");
}

void run_recipe(const fs::path& folder) {
  const fs::path recipe = folder.native() + ".recipe";
  fs::create_directories(recipe);
  for (const auto& [name, text] : kRecipe) {
    write_all(open_file(recipe / name, O_WRONLY | O_CREAT | O_TRUNC).get(), bytes_of_text(text),
              recipe.native());
  }
  // Stdin and stdout belong to the guest, and the user's PATH may lack the system's tools.
  const Fd nothing = open_file("/dev/null", O_RDWR);
  Child bash{{.arguments = {"/usr/bin/env", "XDG_CACHE_HOME=" + cache_home().native(),
                            "PATH=/usr/bin:/bin", "bash", recipe / "nested-host", folder},
              .descriptors = {{STDIN_FILENO, nothing.get()}, {STDOUT_FILENO, nothing.get()}}}};
  const int status = bash.wait();
  fs::remove_all(recipe);
  if (status != 0) fail("could not assemble the nested host in {}", folder.native());
}

}  // namespace

fs::path cache_folder() {
  fs::path folder = cache_home() / "twinvm";
  try {
    make_private_folder(folder);
  } catch (const Error&) {
    // Whoever cannot do without it will say so.
  }
  return folder;
}

fs::path image_folder() {
  Checksum version = 0;
  for (const RecipeFile& file : kRecipe) version = checksum(bytes_of_text(file.text), version);
  return cache_folder() / fmt::format("nested-{:016x}", version);
}

fs::path prepare_image() {
  fs::path folder = image_folder();
  std::error_code error;
  if (fs::exists(folder, error)) return folder;

  fs::create_directories(folder.parent_path(), error);
  if (error) {
    fail("cannot make the nested host's cache {}: {}; set XDG_CACHE_HOME to another place",
         folder.parent_path().native(), error.message());
  }
  const Fd lock = lock_for_making(folder);
  if (!fs::exists(folder)) {
    say(fmt::format("assembling the nested host from Debian's packages, once, in {}",
                    folder.native()));
    run_recipe(folder);
  }
  return folder;
}

Fd lock_for_making(const fs::path& path) {
  Fd lock = open_file(path.native() + ".lock", O_RDWR | O_CREAT);
  checked(TEMP_FAILURE_RETRY(::flock(lock.get(), LOCK_EX)), path.native());
  return lock;
}

}  // namespace twinvm::nested
