#include "tools/experiment/improviser.h"

#include <fcntl.h>

#include <algorithm>

#include "world/file.h"
#include "world/merge.h"
#include "world/operations.h"
#include "world/sighting.h"

namespace twinvm::experiment {
namespace {

/// About what an exit takes. Guests that poll a clock must get somewhere.
constexpr Duration kTimePerReading = 20us;

/// The same for the same question, by whatever handle it is asked.
Checksum question_of(const Request& request, Files& files) {
  const Checksum form = checksum(bytes_of(request.args), static_cast<Checksum>(request.op));
  const std::string subject = files.name_of(request.handle, request.path);
  return checksum(bytes_of_text(request.name), checksum(bytes_of_text(subject), form));
}

bool is_read(const Request& request) { return request.op == Op::read || request.op == Op::read_at; }

std::uint64_t offset_of(const Request& read, Files& files) {
  return read.op == Op::read_at ? read.args[1] : files[read.handle].offset;
}

}  // namespace

Knowledge::Knowledge(const std::deque<Record>& records) {
  for (std::uint64_t position = 0; position < records.size(); ++position) {
    const auto* call = std::get_if<Record::Call>(&records[position].body);
    if (call == nullptr) continue;
    const Request& request = call->request;
    const Reply& reply = call->reply.value();
    answers[question_of(request, files)].push_back({position, &reply});
    if (is_read(request)) {
      put(contents[files[request.handle].file->first_name], offset_of(request, files), reply.data);
    }
    files.observe(request, reply);
  }
}

Improviser::Improviser(const std::deque<Record>& records, const Knowledge& knowledge,
                       std::uint64_t position, bool booted)
    : knowledge_(knowledge), booted_(booted), position_(position) {
  for (std::uint64_t i = 0; i < position; ++i) {
    if (const auto* call = std::get_if<Record::Call>(&records[i].body)) {
      observe(call->request, call->reply.value());
    }
  }
}

void Improviser::observe(const Request& request, const Reply& reply) {
  files_.observe(request, reply);
  if (request.op != Op::clock || reply.result < 0) return;
  if (request.args[0] == CLOCK_MONOTONIC) wait_until(Instant{Duration{reply.result}});
  clocks_[request.args[0]] = {Duration{reply.result}, now_};
}

bool Improviser::reads_back(const Request& request) {
  const bool serial = booted_ && request.op == Op::read;
  return is_read(request) && !serial && files_[request.handle].file->changed;
}

/// The next reply that the golden run got to this question or, if `again`, failing that the last.
const Reply* Improviser::recorded(const Request& request, bool again) {
  const Checksum question = question_of(request, files_);
  const auto found = knowledge_.answers.find(question);
  if (found == knowledge_.answers.end()) return nullptr;
  const std::vector<Knowledge::Answer>& all = found->second;
  const auto first = std::ranges::lower_bound(all, position_, {}, &Knowledge::Answer::position);
  const std::size_t index = first - all.begin() + used_[question]++;
  if (index < all.size()) return all[index].reply;
  return again ? all.back().reply : nullptr;
}

Reply Improviser::answer(const Request& request) {
  switch (request.op) {
    case Op::clock: return read_clock(request);
    case Op::take_events: return {};
    case Op::poll: return {0, request.data};
    case Op::read:
    case Op::read_at: return read(request);
    case Op::write:
    case Op::write_at: return {std::ssize(request.data)};
    case Op::merge:
      return {std::ssize(world::Merge{request, size_of(*files_[request.handle].file)}.after)};
    // As under the overlay of the golden run.
    case Op::reserve_id: return {-ENOSYS};
    case Op::make_socket: return {-ENETDOWN};
    case Op::make_notifier: return {-EROFS};
    case Op::news: return {request.args[0]};
    case Op::watch:
    case Op::survey: return watch(request);
    case Op::seek: return seek(request);
    case Op::open: return open(request);
    case Op::create_anonymous: return {next_handle_++, copy_of(bytes_of(mode_t{S_IFREG}))};
    default: break;
  }
  const bool repeatable = request.op != Op::random && request.op != Op::list;
  if (const Reply* reply = recorded(request, repeatable)) return *reply;
  if (request.op == Op::random) {
    Bytes bytes(world::transfer_size(request.args[0]));
    std::ranges::generate(bytes, std::ref(random_));
    return world::reply_with(bytes);
  }
  if (world::traits_of(request.op).nature != world::Nature::query) return {0, request.data};
  return {request.path.empty() ? -EIO : -ENOENT};
}

Reply Improviser::read_clock(const Request& request) {
  const Reply* reply = recorded(request, false);
  if (reply != nullptr && reply->result < 0) return *reply;
  const Reading last = clocks_[request.args[0]];
  now_ += reply == nullptr ? kTimePerReading : 0s;
  const Duration least = last.value + (now_ - last.at);
  const bool monotonic = request.args[0] == CLOCK_MONOTONIC;
  if (reply != nullptr && !monotonic) return {std::max(reply->result, last.value.count())};
  return {std::max(least.count(), reply != nullptr ? reply->result : 0)};
}

const Pieces& Improviser::old_contents(const Files::File& file) const {
  static const Pieces nothing;
  const auto found = knowledge_.contents.find(file.first_name);
  return found == knowledge_.contents.end() ? nothing : found->second;
}

std::uint64_t Improviser::size_of(const Files::File& file) const {
  return std::max(std::min(end_of(old_contents(file)), file.kept), end_of(file.written));
}

Reply Improviser::read(const Request& request) {
  // A console or a network gives what comes, piece by piece.
  if (booted_ && request.op == Op::read) {
    const Reply* reply = recorded(request, false);
    return reply != nullptr ? *reply
                            : Reply{request.handle == Handle::standard_input ? 0 : -EAGAIN};
  }
  const Files::File& file = *files_[request.handle].file;
  const std::uint64_t offset = offset_of(request, files_);
  const std::uint64_t size = booted_ ? INT64_MAX : size_of(file);
  if (offset >= size) return {};
  Bytes bytes(std::min(world::transfer_size(request.args[0]), size - offset));
  const std::uint64_t old = file.kept - std::min(offset, file.kept);
  get(old_contents(file), offset, ByteSpan{bytes}.first(std::min(bytes.size(), old)));
  get(file.written, offset, bytes);
  return {std::ssize(bytes), std::move(bytes)};
}

Reply Improviser::seek(const Request& request) {
  const Files::Open& entry = files_[request.handle];
  std::uint64_t base = 0;
  if (request.args[1] == SEEK_CUR) {
    base = entry.offset;
  } else if (request.args[1] != SEEK_SET) {
    const Reply* reply = entry.file->changed ? nullptr : recorded(request, true);
    if (reply != nullptr) return *reply;
    base = size_of(*entry.file);
  }
  const auto offset = static_cast<std::int64_t>(base + request.args[0]);
  return {offset < 0 ? -EINVAL : offset};
}

/// No other process has a part in an experiment.
Reply Improviser::watch(const Request& request) {
  const Reply* reply = recorded(request, true);
  const bool known = reply != nullptr && reply->result == 0;
  const Sighting sighting{known ? load<Sighting>(reply->data).size
                                : size_of(*files_[request.handle].file)};
  return {0, copy_of(bytes_of(sighting))};
}

Reply Improviser::open(const Request& request) {
  const Reply* reply = recorded(request, true);
  if (reply != nullptr) return reply->result < 0 ? *reply : Reply{next_handle_++, reply->data};
  const bool exists = files_.has(files_.name_of(request.handle, request.path));
  if (!exists && (request.args[0] & O_CREAT) == 0) return {-ENOENT};
  return {next_handle_++, copy_of(bytes_of(mode_t{S_IFREG}))};
}

}  // namespace twinvm::experiment
