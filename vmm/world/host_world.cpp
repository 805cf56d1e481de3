#include "world/host_world.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/random.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/syncing.h"
#include "world/acting_as.h"
#include "world/descriptors.h"
#include "world/disk/qcow2_file.h"
#include "world/host_file.h"
#include "world/operations.h"
#include "world/overlay/overlay.h"
#include "world/readiness.h"

namespace twinvm {

using namespace world;

namespace {

/// How long a terminating signal leaves a slow reader to catch up.
constexpr Duration kGraceAfterSignal = 200ms;

/// A reader that takes nothing for so long is stuck, if the guest has crashed meanwhile.
constexpr Duration kStuckAfter = 2s;

std::unique_ptr<FileSystem> make_file_system(HostWorld::Options options, Custody& custody) {
  if (!options.overlay) return std::make_unique<HostFileSystem>();
  const std::uint64_t memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return std::make_unique<Overlay>(options.overlay_capacity.value_or(memory / 4), custody);
}

Reply read_random(std::size_t size) {
  Bytes bytes(size);
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = ::getrandom(bytes.data() + done, size - done, 0);
    if (count < 0 && errno != EINTR) return {-errno};
    done += std::max<ssize_t>(count, 0);
  }
  return {static_cast<std::int64_t>(size), std::move(bytes)};
}

/// The host decides what follows: it drops a terminal's signals if no shell could continue the job.
Reply stop_monitor(int signal) {
  if (signal != SIGSTOP && signal != SIGTSTP && signal != SIGTTIN && signal != SIGTTOU)
    return {-EINVAL};
  sigset_t only;
  sigset_t before;
  sigemptyset(&only);
  sigaddset(&only, signal);
  ::pthread_sigmask(SIG_UNBLOCK, &only, &before);
  struct sigaction handler {};
  const struct sigaction by_default {};
  const bool replaced = ::sigaction(signal, &by_default, &handler) == 0;
  const int result = ::raise(signal) == 0 ? 0 : -errno;
  if (replaced) ::sigaction(signal, &handler, nullptr);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return {result};
}

/// They count as files that the guest has read, so that `resume` refuses a change to one.
void tell_of_backing_files(const Copied& disk, Journal& journal) {
  for (const FilePtr& copy : disk.copies()) {
    const auto* image = dynamic_cast<const Qcow2File*>(copy.get());
    if (image == nullptr) continue;
    for (const std::filesystem::path& path : image->chain().backing_files()) {
      HostFile file{open_file(path, O_PATH)};
      journal.before_request(file, {.op = Op::open}, false);
    }
  }
}

/// Standard error may be the very pipe that is stuck.
bool can_say_at_once() {
  pollfd entry{.fd = STDERR_FILENO, .events = POLLOUT};
  return ::poll(&entry, 1, 0) > 0;
}

}  // namespace

HostWorld::HostWorld(Options options)
    : handles_(make_file_system(options, custody_)),
      overlaid_(options.overlay),
      reads_back_(options.reads_back) {}

Handle HostWorld::adopt(Fd fd) {
  const Lock lock{mutex_};
  return handles_.adopt(std::make_shared<HostFile>(std::move(fd)));
}

Handle HostWorld::adopt_disk(const FilePtr& image, const FilePtr& mirror) {
  const Lock lock{mutex_};
  const FilePtr disk = make_disk ? make_disk(image, mirror) : image;
  const Handle handle = handles_.adopt(disk);
  handles_.find(handle)->copied = std::dynamic_pointer_cast<Copied>(disk);
  return disks_.emplace_back(handle);
}

std::map<std::string, FilePtr> HostWorld::qcow2_images() {
  const Lock lock{mutex_};
  std::map<std::string, FilePtr> images;
  for (const Handle disk : disks_) {
    const std::shared_ptr<Copied> copied = handles_.find(disk)->copied;
    for (const FilePtr& copy : copied ? copied->copies() : std::vector<FilePtr>{}) {
      if (is_qcow2(*copy)) images[path_of_descriptor(copy->descriptor())] = copy;
    }
  }
  return images;
}

std::uint64_t HostWorld::written_to_disks() {
  const Lock lock{mutex_};
  std::uint64_t bytes = 0;
  for (const Handle disk : disks_) bytes += handles_.find(disk)->sent;
  return bytes;
}

bool HostWorld::has_connections() {
  const Lock lock{mutex_};
  return sockets_.has_connections();
}

Reply HostWorld::carry_out(Request& request) {
  if (request.op == Op::alert) {
    if (on_alert) on_alert(request);
    return {};
  }
  if (request.op == Op::find_kernel)
    return on_kernel_request ? on_kernel_request(request) : Reply{};
  Lock lock{mutex_};
  custody_.check();
  const Traits traits = traits_of(request.op);
  if ((traits.nature == Nature::effect && traits.subject != Subject::socket) ||
      request.op == Op::open) {
    // A stuck console must not hold up a disk.
    const ChannelPtr channel = handles_.find(request.handle);
    if (!channel || !channel->device) hold_behind_output(lock, request);
  }
  Reply reply = perform(request);
  if (Journal* journal = handles_.journal()) journal->after_request();
  return reply;
}

void HostWorld::on_repair(std::function<void(const char*)> listener) {
  const Lock lock{mutex_};
  custody_.on_repair = std::move(listener);
}

void HostWorld::set_journal(Journal* journal) {
  const Lock lock{mutex_};
  handles_.set_journal(journal);
  for (const Handle disk : disks_) {
    const ChannelPtr channel = handles_.find(disk);
    if (!channel || !channel->copied) continue;
    channel->copied->journal = journal;
    if (journal != nullptr) tell_of_backing_files(*channel->copied, *journal);
  }
}

/// Every request that takes effect passes through here, except the writes that Output keeps.
Reply HostWorld::perform(const Request& request) {
  const ActingAs user{request.credentials};
  switch (traits_of(request.op).subject) {
    case Subject::nothing: return perform_on_nothing(request, 1);
    case Subject::socket: return sockets_.perform(request);
    case Subject::entry: return handles_.change_entry(request);
    case Subject::place: {
      const Route route = handles_.route(request);
      const FilePtr& target = route.target.file;
      if (request.op == Op::open && before_opening_fifo && target && S_ISFIFO(target->type()) &&
          (request.args[0] & (O_PATH | O_EXCL | O_DIRECTORY)) == 0) {
        before_opening_fifo(std::string{text_of(target->perform({.op = Op::path_of}).data)});
      }
      if (request.op == Op::open) return handles_.open(route, request);
      if (!route.target.file) return route.no_target();
      if (request.op == Op::add_watch) return handles_.add_watch(*route.target.file, request);
      return handles_.perform_on_place(*route.target.file, request);
    }
    case Subject::handle: break;
  }
  const ChannelPtr channel = handles_.find(request.handle);
  return channel ? perform_on_handle(channel, request) : Reply{-EBADF};
}

Reply HostWorld::perform_on_nothing(const Request& request, int replicas) {
  switch (request.op) {
    case Op::clock: return clocks_.read(request.args[0], replicas);
    case Op::stop: return stop_monitor(static_cast<int>(request.args[0]));
    case Op::random: return read_random(transfer_size(request.args[0]));
    case Op::take_events: return {0, copy_all(events_.take())};
    case Op::mode: return {on_mode_request ? on_mode_request(request.args[0]) : 0};
    case Op::news: return watches_.news(request.args[0]);
    case Op::inheritance: return handles_.inheritance();
    case Op::process_facts: return {0, copy_of(bytes_of(process_facts_))};
    case Op::system_load: return read_system_load();
    case Op::inquire: return inquire(request, process_facts_);
    case Op::sync_all: sync_everything(); return {};
    case Op::reserve_id: return {overlaid_ ? -ENOSYS : ids_.reserve()};
    case Op::release_id: ids_.release(request.args[0]); return {};
    case Op::make_notifier: return overlaid_ ? Reply{-EROFS} : handles_.make_notifier();
    case Op::create_anonymous: return handles_.create_anonymous();
    case Op::poll:
      return {
          0,
          copy_all(
              Readiness{handles_, output_, sockets_, load_all<PollEntry>(request.data)}.ready())};
    default: return {-ENOSYS};
  }
}

Reply HostWorld::perform_on_handle(const ChannelPtr& channel, const Request& request) {
  switch (request.op) {
    case Op::read: return channel->read(request);
    case Op::peek:
      return channel->stream ? channel->stream->peek(transfer_size(request.args[0]))
                             : Reply{-EINVAL};
    case Op::write:
    case Op::write_at: return {output_.write(channel, request)};
    case Op::close: {
      const std::int64_t result = handles_.close(request.handle, request.args[0] == kKeepLocks);
      changed_.ring();  // A wait may be keeping it open.
      return {result};
    }
    case Op::sync:
      if (channel->failure != 0) return {-channel->failure};
      break;
    case Op::release_locks: handles_.release_locks(*channel->file); return {};
    case Op::watch:
    case Op::survey:
      return watches_.look(channel, request, handles_.holds_exclusive_lock(*channel->file));
    case Op::lock_file:
    case Op::lock_range: return handles_.lock(*channel, request);
    default: break;
  }
  Reply reply = channel->perform(request);
  if (request.op == Op::inspect && request.args[0] == FIONREAD && channel->stream &&
      reply.result == 0) {
    store(reply.data, 0, static_cast<int>(channel->stream->available(load<int>(reply.data))));
  }
  return reply;
}

bool HostWorld::wait(const Wakeup& wakeup, Instant limit) {
  std::vector<PollEntry> wanted;
  wanted.reserve(wakeup.interests.size());
  for (const auto& interest : wakeup.interests)
    wanted.push_back({interest.handle, interest.events});

  const Instant deadline = own_time(wakeup.deadline);
  Doorbell::Sleeper sleeper{changed_};
  for (;;) {
    const Instant now = Clock::now();
    if (events_.waiting() || now >= deadline) return true;
    Lock lock{mutex_, std::defer_lock};
    if (!wanted.empty()) lock.lock();
    const Readiness readiness{handles_, output_, sockets_, wanted};
    if (lock) lock.unlock();
    if (readiness.any()) return true;
    if (now >= limit || interrupted_.exchange(false)) return false;
    sleeper.sleep(std::min(limit, deadline), readiness.descriptors());
  }
}

void HostWorld::interrupt_wait() {
  interrupted_ = true;
  changed_.ring();
}

void HostWorld::post(OutsideEvent event) {
  events_.post(event);
  if (is_terminating(event)) patience_ = Clock::now() + kGraceAfterSignal;
  changed_.ring();
}

/// Has even a guest that only computes or sleeps ask for its events. It gets a LostCopy instead.
void HostWorld::provoke_request() { post({OutsideEvent::Kind::signal, SIGCHLD}); }

/// The request has been compared already, and the wait has no bound.
void HostWorld::hold_behind_output(Lock& lock, Request& request) {
  if (output_.backlog() == 0) return await_earlier_output(lock);
  const auto span_of = [](std::string& text) {
    return ByteSpan{reinterpret_cast<std::uint8_t*>(text.data()), text.size()};
  };
  const std::array<ByteSpan, 4> parts{request.data, writable_bytes_of(request.args),
                                      span_of(request.path), span_of(request.name)};
  const std::vector<Seal> seals(parts.begin(), parts.end());
  await_earlier_output(lock);
  custody_.check();
  for (std::size_t i = 0; i < parts.size(); ++i) custody_.verify(seals[i], parts.at(i), "request");
}

/// Effects come after earlier output, unless that would keep a signal from ending the guest.
void HostWorld::await_earlier_output(Lock& lock) {
  if (output_.backlog() == 0) {
    if (!events_.waiting()) patience_ = kNever;
    return;
  }
  Doorbell::Sleeper sleeper{changed_};
  while (output_.backlog() > 0 && Clock::now() < patience_.load() && custody_.whole()) {
    lock.unlock();
    sleeper.sleep(patience_);
    lock.lock();
  }
}

void HostWorld::hurry_output() {
  patience_ = Clock::now() + kGraceAfterSignal;
  changed_.ring();
  Lock lock{mutex_};
  if (output_.backlog() > 0) await_earlier_output(lock);
}

void HostWorld::await_last_output(Lock& lock, int exit_status) {
  const int signal = exit_status - status::kSignalBase;
  const bool killed = signal > 0 && signal <= SIGRTMAX;
  Doorbell::Sleeper sleeper{changed_};
  Instant stuck = kNever;
  for (std::size_t before = 0; output_.backlog() > 0;) {
    custody_.check();
    if (killed && output_.backlog() != before) stuck = Clock::now() + kStuckAfter;
    before = output_.backlog();
    const int further = events_.terminating_signal();
    const Instant limit = killed || further != 0 ? std::min(stuck, patience_.load()) : kNever;
    if (Clock::now() >= limit) {
      const auto message = fmt::format("stopped with {} bytes of output unread", before);
      if (!killed) throw Error(message, status::kSignalBase + further);
      // Whoever sent a signal expects the output to break off.
      if (limit == stuck && can_say_at_once()) say(message);
      return;
    }
    lock.unlock();
    sleeper.sleep(limit);
    lock.lock();
  }
}

void HostWorld::finish(int exit_status) {
  Lock lock{mutex_};
  await_last_output(lock, exit_status);
  custody_.check();
  if (exit_status != 0) return;
  for (const Output::Loss& loss : output_.losses()) {
    if (loss.channel->told) continue;
    const int error = loss.channel->failure;
    throw Error(
        fmt::format("some of what was written to {} is lost: {}", loss.name, describe_errno(error)),
        error == EPIPE ? status::kSignalBase + SIGPIPE : status::kFailure);
  }
}

}  // namespace twinvm
