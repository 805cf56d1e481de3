#include "tools/images/reboot.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/format/serial.h"
#include "tools/images/search.h"

namespace twinvm::images {
namespace {

constexpr const char* kHelperName = "the search for a kernel";

struct Order {
  std::vector<std::uint64_t> sizes;
  Duration patience{};

  void serialize(auto& archive) { archive(sizes, patience); }
};

/// From the helper: a wish for bytes of a disk, or the end of the search.
struct Progress {
  std::size_t disk = 0;
  std::int64_t offset = 0;
  std::int64_t size = 0;
  std::optional<BootFiles> found;
  std::string failure;

  void serialize(auto& archive) { archive(disk, offset, size, found, failure); }
};

void send_value(int socket, const auto& value) {
  const Bytes bytes = serialise(value);
  write_all(socket, bytes_of(std::uint64_t{bytes.size()}), kHelperName);
  write_all(socket, bytes, kHelperName);
}

bool receive_all(int socket, ByteSpan bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(socket, bytes.data(), bytes.size()));
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

/// False if the other side has gone.
bool receive_value(int socket, auto& value) {
  std::uint64_t size = 0;
  if (!receive_all(socket, writable_bytes_of(size))) return false;
  Bytes bytes(size);
  if (!receive_all(socket, bytes)) return false;
  deserialise(bytes, value);
  return true;
}

Bytes ask_for_bytes(std::size_t disk, std::int64_t offset, std::int64_t size) {
  send_value(STDIN_FILENO, Progress{disk, offset, size});
  Bytes bytes;
  if (!receive_value(STDIN_FILENO, bytes) || std::ssize(bytes) != size)
    fail("disk {} cannot be read at {}", disk, offset);
  return bytes;
}

}  // namespace

KernelFinder::KernelFinder(const pc::Configuration& configuration, HostWorld& host,
                           std::filesystem::path cache, Duration patience)
    : configuration_(configuration), host_(host), cache_(std::move(cache)), patience_(patience) {
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  socket_ = std::move(ours);
  const Fd nothing = open_file("/dev/null", O_WRONLY);
  helper_.emplace(
      Launch{.arguments = {"/proc/self/exe", kCommand},
             .descriptors = {{STDIN_FILENO, theirs.get()}, {STDOUT_FILENO, nothing.get()}},
             // Its own session keeps the terminal's signals from it.
             .prepare = [] { return ::setsid() >= 0; }});
  host_.on_kernel_request = std::bind_front(&KernelFinder::answer, this);
}

KernelFinder::~KernelFinder() {
  host_.on_kernel_request = {};
  socket_ = {};
}

Reply KernelFinder::answer(const Request& request) {
  try {
    if (request.args[0] == 0) plan_ = make_plan();
  } catch (const LostCopy&) {
    throw;
  } catch (const Error& error) {
    return {-ENOEXEC, copy_of(bytes_of_text(error.what()))};
  }
  const ByteView rest =
      ByteView{plan_}.subspan(std::min<std::size_t>(request.args[0], plan_.size()));
  Reply reply = world::reply_with(rest.first(std::min(rest.size(), kLargestTransfer)));
  if (rest.empty()) plan_ = Bytes{};
  return reply;
}

Bytes KernelFinder::make_plan() {
  Order order{.patience = patience_};
  for (const pc::AttachedDisk& disk : configuration_.disks) {
    if (disk.handle != Handle::none) order.sizes.push_back(disk.size);
  }
  send_value(socket_.get(), order);
  Progress progress;
  while (receive_value(socket_.get(), progress) && !progress.found) {
    if (!progress.failure.empty()) fail("{}", progress.failure);
    Request read{.op = Op::read_at,
                 .handle = configuration_.disks.at(progress.disk).handle,
                 .args = {progress.size, progress.offset}};
    send_value(socket_.get(), host_.carry_out(read).data);
  }
  if (!progress.found) fail("{} has been ended", kHelperName);

  const auto& [first_settings, first_found] = configuration_.disk_boot.value();
  if (progress.found->checksum() == first_found) return {};
  pc::Kernel kernel = prepare_kernel(*progress.found, cache_);
  pc::BootSettings settings = first_settings;
  settings.initrd = std::move(progress.found->initrd);
  settings.from_disk = progress.found->arguments;
  const pc::BootPlan plan = pc::plan_boot(kernel, std::move(settings));
  return serialise(plan, plan.checksum());
}

int serve_finder() {
  for (Order order; receive_value(STDIN_FILENO, order);) {
    std::vector<DiskView> disks;
    for (const std::uint64_t size : order.sizes)
      disks.push_back({size, std::bind_front(ask_for_bytes, disks.size())});
    Progress end;
    try {
      end.found = find_boot_files(disks, order.patience);
    } catch (const std::exception& error) {
      end.failure = error.what();
    }
    send_value(STDIN_FILENO, end);
  }
  return EXIT_SUCCESS;
}

}  // namespace twinvm::images
