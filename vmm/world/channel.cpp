#include "world/channel.h"

#include "world/paths.h"
#include "world/process_facts.h"

namespace twinvm::world {
namespace {

void tell_of_traffic(const Channel& channel, std::int64_t count) {
  if (count != 0 && channel.journal != nullptr && channel.inherited_as < 0 &&
      S_ISFIFO(channel.file->type())) {
    channel.journal->through_fifo(*channel.file, count);
  }
}

}  // namespace

std::string Channel::name() const {
  if (inherited_as == STDOUT_FILENO) return "standard output";
  if (inherited_as == STDERR_FILENO) return "standard error";
  return std::string{text_of(file->perform({.op = Op::path_of}).data)};
}

Reply Channel::perform(const Request& request) {
  if (continued && (request.op == Op::seek || request.op == Op::write_at)) return {-ESPIPE};
  controlled = controlled || request.op == Op::control;
  if (journal != nullptr && !copied) journal->before_request(*file, request, inherited_as >= 0);
  Reply reply = file->perform(request);
  if (request.op != Op::list || reply.result <= 0 || !is_proc_root(*file)) return reply;
  hide_own_processes(reply.data);
  return reply.data.empty() ? perform(request) : reply_with(reply.data);
}

Reply Channel::read(const Request& request, Reply* taken) {
  if (!stream) return file->perform(request);
  const std::size_t size = transfer_size(request.args[0]);
  if (size == 0) return {};
  const std::int64_t before = stream->taken();
  Reply reply = stream->take(size);
  tell_of_traffic(*this, before - stream->taken());
  if (taken != nullptr) *taken = reply;
  if (reply.data.size() > size) return reply_with(ByteView{reply.data}.first(size));
  return reply;
}

std::int64_t Channel::write(const Request& request) {
  if (!stream || request.op == Op::write_at) return perform(request).result;
  const std::int64_t result = send(request.data);
  // A network loses packets, and its users know it.
  if (device && is(Stream::Kind::packets)) return static_cast<std::int64_t>(request.data.size());
  return result;
}

std::int64_t Channel::send(ByteView bytes) {
  const std::int64_t result = stream.value().write(bytes);
  tell_of_traffic(*this, std::max<std::int64_t>(result, 0));
  return result;
}

}  // namespace twinvm::world
