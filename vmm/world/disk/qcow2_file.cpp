#include "world/disk/qcow2_file.h"

#include <fcntl.h>
#include <libnbd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/private_file.h"
#include "base/units.h"
#include "world/descriptors.h"

namespace twinvm::world {
namespace {

// The server's descriptors. The first is where socket activation puts it.
constexpr int kListenerFd = 3;
constexpr int kImageFd = 4;

/// A listening socket that nobody else can reach, and the one connection that waits at it.
std::pair<Fd, Fd> make_private_listener() {
  const TemporaryFolder folder;
  const Fd place = open_file(folder.path(), O_PATH);
  // The real one may be too long.
  const std::string path = path_to_descriptor(place.get()) + "/nbd";
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const auto* name = reinterpret_cast<const sockaddr*>(&address);
  Fd listener{checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")};
  Fd client{checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")};
  checked(::bind(listener.get(), name, sizeof address), folder.path().native());
  checked(::listen(listener.get(), 1), folder.path().native());
  checked(::connect(client.get(), name, sizeof address), folder.path().native());
  return {std::move(listener), std::move(client)};
}

std::int64_t result_from_server(int result, std::size_t count) {
  if (result >= 0) return static_cast<std::int64_t>(count);
  return ::nbd_get_errno() == ENOSPC ? -ENOSPC : -EIO;
}

}  // namespace

Qcow2File::Qcow2File(Fd image, Qcow2Chain chain)
    : HostFile(std::move(image)), chain_(std::move(chain)), link_(::nbd_create(), ::nbd_close) {
  auto [listener, client] = make_private_listener();
  const Fd nothing = open_file("/dev/null", O_RDWR);
  const Fd complaints = memory_file();
  Launch launch{.arguments = {"/bin/sh", "-c", R"(LISTEN_PID=$$ LISTEN_FDS=1 exec qemu-nbd "$@")",
                              "sh", chain_.name_for_qemu()},
                .descriptors = {{STDIN_FILENO, nothing.get()},
                                {STDOUT_FILENO, nothing.get()},
                                {STDERR_FILENO, complaints.get()},
                                {kListenerFd, listener.get()},
                                {kImageFd, HostFile::descriptor()}},
                // Its own session keeps the terminal's signals from it.
                .prepare = [] { return ::setsid() >= 0; },
                .last_signal = SIGTERM};
  if ((flags_on_host(*this) & O_ACCMODE) == O_RDONLY) launch.arguments.emplace_back("--read-only");
  server_.emplace(launch);
  listener = {};

  const std::int64_t size = link_ && ::nbd_connect_socket(link_.get(), client.release()) == 0
                                ? ::nbd_get_size(link_.get())
                                : -1;
  if (size < 0) {
    fail("cannot open {}: {}", path_of_descriptor(HostFile::descriptor()),
         trim(text_of(read_file(path_to_descriptor(complaints.get())))));
  }
  size_ = size;
}

/// The server writes what it has cached, and ends.
Qcow2File::~Qcow2File() { ::nbd_shutdown(link_.get(), 0); }

Reply Qcow2File::perform(const Request& request) {
  const auto& args = request.args;
  switch (request.op) {
    case Op::read_at: {
      const std::uint64_t offset = std::min<std::uint64_t>(args[1], size_);
      Bytes data(std::min(transfer_size(args[0]), size_ - offset));
      if (data.empty()) return {};
      const std::int64_t result = result_from_server(
          ::nbd_pread(link_.get(), data.data(), data.size(), offset, 0), data.size());
      const Checksum sum = checksum(data);
      return result < 0 ? Reply{result} : Reply{result, std::move(data), sum};
    }
    case Op::write_at: {
      const Bytes& data = request.data;
      return {result_from_server(::nbd_pwrite(link_.get(), data.data(), data.size(), args[0], 0),
                                 data.size())};
    }
    case Op::sync: return {result_from_server(::nbd_flush(link_.get(), 0), 0)};
    case Op::seek: return {args[1] == SEEK_END ? static_cast<std::int64_t>(size_) : 0};
    case Op::read:
    case Op::write: return {-ESPIPE};
    default: return HostFile::perform(request);
  }
}

}  // namespace twinvm::world
