#pragma once

#include <array>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/checksum.h"

namespace twinvm {

/// Names something that the World holds open. Never a host descriptor, and never used twice.
enum class Handle : std::int64_t { none = -1, standard_input, standard_output, standard_error };

/// Is readable when Op::socket_news has something to say.
constexpr Handle kSocketNews{-2};
/// Those below it are a platform's own.
constexpr Handle kLastSpecialHandle = kSocketNews;

/// What a platform can ask of the World. Each line gives the request's fields, then the reply's.
/// A negative result is an errno. No request blocks on a peer: one that would is EAGAIN, and the
/// platform names the handle in its Wakeup.
///
/// A path starts at `handle`, or at TwinVM's working directory if that is `none`. An empty path
/// means the handle itself. A "place" is a handle, a path, and AT_ flags as the first argument.
enum class Op : std::uint8_t {
  // ---- Without a handle

  /// args: a clock id → result: nanoseconds.
  clock,
  /// args: a size → data.
  random,
  /// → data: the OutsideEvents since the last call.
  take_events,
  /// args: the twinvm_mode that the guest asks for → result: the one that answers it.
  mode,
  /// → result: the umask, data: the InheritedDescriptors.
  inheritance,
  /// → data: the ProcessFacts.
  process_facts,
  /// → data: a struct sysinfo.
  system_load,
  /// args: a stop signal, which TwinVM sends to itself. Returns once it has been continued.
  stop,
  /// data: PollEntries → data: the same, with the events that are ready.
  poll,
  /// → result: a new Handle, to an empty file that has no name.
  create_anonymous,
  /// args: an Alert, and what that says.
  alert,
  /// args: an offset → result: a count, data: that part of a BootPlan and its checksum, for the
  /// kernel that a PC's disks have now. There is none for the kernel that it began with. ENOEXEC,
  /// with the reason as data, if they cannot be booted.
  find_kernel,
  /// Makes all that was written durable, on every file system.
  sync_all,
  /// args: an Inquiry, and what that says.
  inquire,

  /// → result: a process id that the host gives to nobody else until it is released. ENOSYS under
  /// an
  /// overlay, where a run must be able to repeat another.
  reserve_id,
  /// args: such an id.
  release_id,
  /// → result: a new Handle, as from inotify_init. EROFS under an overlay.
  make_notifier,

  // ---- On a handle

  /// handle, path, args: open's flags and mode, a umask, openat2's RESOLVE_ flags → result: a new
  /// Handle, data: its mode_t.
  open,
  /// handle, args: kKeepLocks, unless it is the guest that closes a descriptor.
  close,
  /// handle, args: a size → result: the count, data. One packet, if the handle carries packets.
  read,
  /// handle, data → result: the count.
  write,
  /// handle, args: a size and an offset → result: the count, data.
  read_at,
  /// handle, data, args: an offset → result: the count.
  write_at,
  /// handle, args: lseek's offset and whence → result: the new offset.
  seek,
  /// handle, args: a size → result: the count, data: records as from getdents64.
  list,
  /// handle, args: 1 for data only.
  sync,
  /// handle.
  sync_file_system,
  /// handle, args: a length.
  truncate,
  /// handle, args: fallocate's mode, offset and length.
  allocate,
  /// handle, args: 1 to turn O_APPEND on, or 0.
  set_append,
  /// handle, args: flock's operation.
  lock_file,
  /// handle, args: one of fcntl's locking commands, data: a struct flock → data: the same.
  lock_range,
  /// handle, args: an ioctl from ioctls.h that only looks → data.
  inspect,
  /// handle, args: any other ioctl from ioctls.h and its integer argument, data.
  control,
  /// handle. Drops the process's record locks on the file, as closing any descriptor of it does.
  release_locks,
  /// handle, args: F_GETPIPE_SZ, F_SETPIPE_SZ or F_SETFL, and its argument → result: fcntl's. Of
  /// the flags, O_NOATIME is set, O_DIRECT is only tried, and the rest stay.
  control_file,
  /// handle → result: 1 if this FIFO has a writer or has had one, or else 0.
  has_writer,
  /// handle, args: a SocketFact, and a level and an option → data.
  inspect_socket,
  /// handle, args: shutdown's way.
  shut_down,

  /// handle, args: a size → as `read`, but the input stays.
  peek,
  /// handle, args: what add_watch has returned.
  remove_watch,

  // ---- On a place

  /// → data: a struct stat.
  stat,
  /// args: then statx's mask → data: a struct statx.
  extended_stat,
  /// → data: a struct statfs.
  stat_file_system,
  /// args: then access's mode.
  access,
  /// → data: the target.
  read_link,
  /// → data: what a link in /proc/self/fd would say.
  path_of,
  /// args: then a mode.
  change_mode,
  /// args: then a user and a group.
  change_owner,
  /// data: utimensat's two timespecs.
  change_times,
  /// name → data.
  get_attribute,
  /// → data: names, each ending in a NUL.
  list_attributes,
  /// name, data, args: then setxattr's flags.
  set_attribute,
  /// name.
  remove_attribute,

  /// new_handle: a notifier, args: then inotify's mask → result: as from inotify_add_watch.
  add_watch,

  // ---- On the directory entry that handle and path name

  /// args: a mode that includes the type (directory, FIFO or regular), and a umask.
  make_node,
  /// name: the target.
  make_symlink,
  /// args: unlinkat's flags.
  remove,
  /// new_handle and name: the new entry, args: renameat2's flags.
  rename,
  /// As rename, but handle and path are a place.
  link,

  // ---- For mapped files

  /// handle, args: a page's offset, data: pages as they were and then as they are → result: how
  /// many bytes of each lie in the file. Writes the bytes that differ. See merge.h.
  merge,
  /// handle, args: 1 if the guest has just changed it → data: a Sighting. It is watched from now
  /// on.
  watch,
  /// handle, args: 1 to spare no cost, 1 to learn whether others are restless → data: a Sighting.
  survey,
  /// args: the result of the last call → result: a number, data: the watched Handles whose files
  /// others may have changed since. `none` stands for all.
  news,

  // ---- For a program's sockets, whose handles serve nothing else. An address is the `name`. If
  // it is in the file system, `path` is its path too, which starts at new_handle.

  /// args: socket's → result: a new Handle. ENETDOWN under an overlay.
  make_socket,
  /// handle, an address, args: a umask → data: the address that it has now.
  bind,
  /// handle, args: a backlog.
  listen,
  /// handle, an address → result: 0 or EINPROGRESS, data: Ends.
  connect,
  /// handle → result: a new Handle, data: Ends.
  accept,
  /// handle → result: the count, data: see Envelope.
  receive,
  /// handle, perhaps an address, data: see Envelope → result: the count.
  send,
  /// handle, data, args: a level and an option from sockets/options.h, 1 if the result matters.
  set_option,
  /// handle, args: a level and an option → data.
  get_option,
  /// handle, args: shutdown's way.
  shut_socket,
  /// handle.
  close_socket,
  /// → data: PollEntries for the sockets that have become ready since. `none` stands for all.
  socket_news,
  /// data: a netlink message that asks about routes or addresses → data: the answers.
  ask_routes,
  /// args: an ioctl that asks about network interfaces, data: its struct ifreq → data.
  ask_interface,
};

/// No process of the host's has an id from here on.
constexpr int kFirstOwnId = 1 << 22;

/// Closes a handle that was only the monitor's, such as a mapping's. The guest's record locks stay.
constexpr std::int64_t kKeepLocks = 1;

/// The third argument of a read or write under O_DIRECT is this plus where in a page the guest's
/// buffer starts, so that the host can judge its alignment.
constexpr std::int64_t kDirectTransfer = 1 << 16;

/// What only the host knows of TwinVM's process, and of others.
enum class Inquiry : std::int64_t {
  new_parent,    ///< → result: the parent's id if the first parent has ended, or else 0.
  process,       ///< args: then an id → result: as from kill with signal 0.
  capabilities,  ///< → data: as from capget.
  setting,       ///< args: then an option of prctl that only returns a value, and two arguments.
  group,         ///< args: then an id → result: as from getpgid.
  session,       ///< args: then an id → result: as from getsid.
  terminal,      ///< → result: the device number of the controlling terminal.
  own_address,   ///< data: an address → result: 1 if it is one of the host's.
};

enum class SocketFact : std::int64_t { name, peer, option };

/// Something that a PC tells whoever looks after it.
enum class Alert : std::int64_t {
  dma_fault,  ///< args: then the device's place on the bus, a count, and the last address.
  watchdog_fed,
  watchdog_expired,
};

/// The result for a path that leads into /proc/self, which only the platform can describe. The
/// reply's data is the rest of the path, with a slash before it for /proc/thread-self.
constexpr std::int64_t kLeadsToSelf = -EREMOTE;
/// The data starts with this and an id instead, for an id that may be one of the guest's.
constexpr std::string_view kOfAnotherId = "../";

/// The most data that one request or reply may carry. It bounds the log.
constexpr std::size_t kLargestTransfer = 1 * kMiB;

struct Request {
  Op op = Op::clock;
  Handle handle = Handle::none;
  std::array<std::int64_t, 4> args{};
  std::string path;
  Bytes data;
  Handle new_handle = Handle::none;
  std::string name;
  /// Empty, or a user, a group and further groups, whose rights it is to have instead of TwinVM's.
  std::vector<std::uint32_t> credentials;

  bool operator==(const Request&) const = default;
};

struct Reply {
  std::int64_t result = 0;
  Bytes data;
  /// Of `data`, if that was taken where the bytes came in. It guards them from there on.
  std::optional<Checksum> sum;

  bool operator==(const Reply& other) const { return result == other.result && data == other.data; }
};

/// A descriptor that TwinVM was started with.
struct InheritedDescriptor {
  Handle handle = Handle::none;
  std::int32_t number = 0;
  std::int32_t flags = 0;  ///< As from F_GETFL.
  std::uint64_t mode = 0;  ///< As from stat.
};

struct PollEntry {
  Handle handle = Handle::none;
  std::int64_t events = 0;
};

/// Something that happened to the guest without its asking.
struct OutsideEvent {
  enum class Kind : std::int32_t {
    signal,  ///< value: its number.
    power_button,
    reset,
    feed_watchdog,
    stray_dma,  ///< Injected. value: a count times kDevices, plus the device's place on the bus.
    terminal_signal,  ///< As `signal`, for one that a terminal has sent to a program.
  };
  static constexpr std::int32_t kDevices = 32;

  Kind kind = Kind::signal;
  std::int32_t value = 0;
};

}  // namespace twinvm
