// What HostWorld does on a leader's word alone, and how it makes that good or takes it back.

#include <fcntl.h>
#include <sys/statfs.h>

#include <cassert>

#include "base/checksum.h"
#include "base/error.h"
#include "world/acting_as.h"
#include "world/host_world.h"
#include "world/operations.h"
#include "world/saving/missing.h"

namespace twinvm {

using namespace world;

namespace {

bool opens_without_effect(int flags) {
  return (flags & O_PATH) != 0 || (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY;
}

std::int64_t seek(File& file, std::int64_t offset, int whence) {
  return file.perform({.op = Op::seek, .args = {offset, whence}}).result;
}

Checksum checksum_of_write(const Request& request) {
  return checksum(request.data, checksum(bytes_of(request.args)));
}

/// How much can be promised to a file with little risk that its file system fills up meanwhile.
/// Near that point each write is made before it returns, and so has its real result.
std::uint64_t room_for_promises(File& file) {
  constexpr std::uint64_t kReserve = 4 * Output::kCapacity;
  const Reply reply = file.perform({.op = Op::stat_file_system});
  if (reply.result < 0) return 0;
  const auto system = load<struct statfs>(reply.data);
  const bool boundless = system.f_blocks == 0 || !S_ISREG(file.type());
  return boundless || system.f_bavail * system.f_frsize > kReserve ? Output::kCapacity : 0;
}

/// Whether a write to a file may return before it is made.
bool can_wait(Channel& channel, int flags, const Request& request) {
  if (request.args[2] != 0 || (flags & (O_DSYNC | O_DIRECT)) != 0) return false;
  const std::uint64_t size = request.data.size();
  if (channel.room < size) channel.room = room_for_promises(*channel.file);
  if (channel.room < size) return false;
  channel.room -= size;
  return true;
}

}  // namespace

std::optional<Reply> HostWorld::anticipate(const Request& request) {
  const Lock lock{mutex_};
  custody_.check();
  std::optional<Anticipation> anticipation;
  try {
    anticipation = try_early(request);
  } catch (const MissingFile::Used&) {
    // That ends the run, so the follower has to ask for it too.
  }
  if (!anticipation) return std::nullopt;
  Reply reply = std::move(anticipation->reply);
  unconfirmed_.push_back(std::move(*anticipation));
  return reply;
}

void HostWorld::confirm(const Request& request) {
  const Lock lock{mutex_};
  custody_.check();
  assert(!unconfirmed_.empty());
  const Anticipation oldest = std::move(unconfirmed_.front());
  unconfirmed_.pop_front();
  if (!oldest.keep) return;
  oldest.keep(request);
  if (Journal* journal = handles_.journal()) journal->after_request();
  changed_.ring();
}

void HostWorld::retract() {
  const Lock lock{mutex_};
  for (; !unconfirmed_.empty(); unconfirmed_.pop_back()) {
    if (unconfirmed_.back().undo) unconfirmed_.back().undo();
  }
  changed_.ring();
}

auto HostWorld::try_early(const Request& request) -> std::optional<Anticipation> {
  const Traits traits = traits_of(request.op);
  if (traits.nature == Nature::effect) return std::nullopt;
  const ActingAs user{request.credentials};
  if (traits.subject == Subject::nothing) return try_on_nothing(request);
  if (traits.subject == Subject::socket) return try_on_socket(request);
  if (traits.subject == Subject::place) return try_on_place(request);
  const ChannelPtr channel = handles_.find(request.handle);
  if (!channel) return Anticipation{{-EBADF}};
  if (request.op == Op::close || request.op == Op::release_locks) {
    if (handles_.may_be_locked(*channel->file)) return std::nullopt;
    return request.op == Op::close ? try_close(channel, request.handle) : Anticipation{};
  }
  if (traits.nature == Nature::deferrable) return try_write(channel, request);
  return try_on_handle(channel, request);
}

auto HostWorld::try_on_nothing(const Request& request) -> std::optional<Anticipation> {
  if (request.op == Op::release_id) {
    return Anticipation{.keep = [this](const Request& confirmed) { perform(confirmed); }};
  }
  Reply reply = perform_on_nothing(request, 2);  // Only the leader of a pair anticipates.
  if (request.op == Op::create_anonymous || request.op == Op::make_notifier)
    return closed_on_retraction(std::move(reply));
  if (request.op == Op::reserve_id)
    return Anticipation{reply, [this, id = reply.result] { ids_.release(id); }};
  if (request.op != Op::take_events) return Anticipation{std::move(reply)};
  auto undo = [this, taken = load_all<OutsideEvent>(reply.data)] { events_.put_back(taken); };
  return Anticipation{std::move(reply), std::move(undo)};
}

auto HostWorld::try_on_socket(const Request& request) -> std::optional<Anticipation> {
  if (traits_of(request.op).nature == Nature::deferrable) {
    if (request.args[2] != 0) return std::nullopt;
    return Anticipation{.keep = [this](const Request& confirmed) { sockets_.perform(confirmed); }};
  }
  Reply reply = sockets_.perform(request);
  auto undo = sockets_.undoing(request, reply);
  return Anticipation{std::move(reply), std::move(undo)};
}

auto HostWorld::try_on_place(const Request& request) -> std::optional<Anticipation> {
  const auto flags = static_cast<int>(request.args[0]);
  if (request.op == Op::open && !opens_without_effect(flags)) return std::nullopt;
  const Route route = handles_.route(request);
  if (!route.target.file) return Anticipation{route.no_target()};
  File& file = *route.target.file;

  if (request.op != Op::open) {
    if (S_ISREG(file.type()) && output_.owes(file)) return std::nullopt;
    return Anticipation{handles_.perform_on_place(file, request)};
  }
  const bool inert =
      S_ISDIR(file.type()) || (S_ISREG(file.type()) && !handles_.may_be_locked(file));
  if (!inert && (flags & O_PATH) == 0) return std::nullopt;
  return closed_on_retraction(handles_.open(route, request));
}

auto HostWorld::try_on_handle(const ChannelPtr& channel, const Request& request)
    -> std::optional<Anticipation> {
  if (channel->is(Stream::Kind::device)) return std::nullopt;
  if (!channel->stream && output_.owes(*channel->file)) {
    const bool plain_read = request.op == Op::read_at && request.args[2] == 0 && !channel->device;
    auto reply = plain_read ? promised_.read_back(*channel->file, request) : std::nullopt;
    return reply ? std::optional{Anticipation{std::move(*reply)}} : std::nullopt;
  }
  if (traits_of(request.op).nature == Nature::query) {
    return Anticipation{perform_on_handle(channel, request)};
  }

  if (request.op == Op::read && channel->stream) {
    Reply whole;
    Anticipation anticipation{channel->read(request, &whole)};
    if (anticipation.reply.result >= 0 && request.args[0] != 0) {
      const auto taken =
          std::make_shared<Kept>(custody_, "input", std::move(whole.data), whole.sum);
      anticipation.undo = [channel, taken] { channel->stream->put_back(*taken); };
      anticipation.trace = {.handle = request.handle, .taken = taken};
    }
    return anticipation;
  }

  const std::int64_t offset = offset_of(*channel->file);
  if (offset < 0 && request.op != Op::seek) return std::nullopt;
  return Anticipation{channel->perform(request),
                      [channel, offset] { seek(*channel->file, offset, SEEK_SET); },
                      {},
                      {.handle = request.handle, .offset = offset}};
}

auto HostWorld::try_write(const ChannelPtr& channel, const Request& request)
    -> std::optional<Anticipation> {
  const std::size_t size = request.data.size();
  const bool bad_offset = request.op == Op::write_at && (channel->stream || channel->continued ||
                                                         !fits(request.args[0], size, INT64_MAX));
  if (!channel->written || channel->failure != 0 || channel->is(Stream::Kind::device) ||
      bad_offset || size == 0) {
    return std::nullopt;
  }
  // The guest itself may be the reader, and could not read while an effect waits for the backlog.
  if (S_ISFIFO(channel->file->type()) && !channel->device && !handles_.is_inherited(*channel->file))
    return std::nullopt;
  const bool to_file = !channel->stream && !channel->device;
  const int flags = to_file ? flags_on_host(*channel->file) : 0;
  if (to_file && !can_wait(*channel, flags, request)) return std::nullopt;
  if (!output_.has_room()) {
    const bool lossy = channel->device && channel->is(Stream::Kind::packets);
    if (!channel->stream || lossy || !output_.owes(*channel->file)) return std::nullopt;
    return Anticipation{{-EAGAIN}};
  }

  output_.promise(*channel, size);
  const bool exact =
      reads_back_ && to_file && request.op == Op::write_at && !overlaid_ && (flags & O_APPEND) == 0;
  promised_.add(*channel->file, request, exact);
  auto undo = [this, channel, size] {
    output_.withdraw(*channel, size);
    promised_.drop_newest();
  };
  // The bytes come from the follower and the checksum from the leader.
  auto keep = [this, channel, to_file, sum = checksum_of_write(request)](const Request& confirmed) {
    promised_.drop_oldest();
    if (checksum_of_write(confirmed) != sum) throw LostCopy{"output"};
    output_.keep(channel, confirmed);
    // The guest has gone on as if the bytes were there, so nothing that it did since may leave.
    if (to_file && channel->failure != 0) {
      fail("some of what was written to {} is lost: {}", channel->name(),
           describe_errno(channel->failure));
    }
  };
  return Anticipation{{static_cast<std::int64_t>(size)}, std::move(undo), std::move(keep)};
}

auto HostWorld::try_close(const ChannelPtr& channel, Handle handle) -> std::optional<Anticipation> {
  if (channel->written || channel->failure != 0) return std::nullopt;
  channel->closing = true;
  return Anticipation{{},
                      [channel] { channel->closing = false; },
                      [this, handle](const Request&) { handles_.close(handle, true); }};
}

auto HostWorld::closed_on_retraction(Reply opened) -> Anticipation {
  if (opened.result < 0) return {std::move(opened)};
  const Handle handle{opened.result};
  return {std::move(opened),
          [this, handle] { handles_.close(handle, true); },
          {},
          {.handle = handle, .opened = true}};
}

}  // namespace twinvm
