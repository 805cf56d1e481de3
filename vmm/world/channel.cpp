#include "world/channel.h"

namespace twinvm::world {

std::string Channel::name() const {
  if (inherited_as == STDOUT_FILENO) return "standard output";
  if (inherited_as == STDERR_FILENO) return "standard error";
  return std::string{text_of(file->perform({.op = Op::path_of}).data)};
}

Reply Channel::perform(const Request& request) {
  if (continued && (request.op == Op::seek || request.op == Op::write_at)) return {-ESPIPE};
  if (journal != nullptr) journal->before_request(*file, request, inherited_as >= 0);
  return file->perform(request);
}

Reply Channel::read(const Request& request, Bytes* taken) {
  if (!stream) return file->perform(request);
  const std::size_t size = transfer_size(request.args[0]);
  if (size == 0) return {};
  Reply reply = stream->take(size);
  if (taken != nullptr) *taken = reply.data;
  return reply.data.size() > size ? reply_with(ByteView{reply.data}.first(size)) : reply;
}

std::int64_t Channel::write(const Request& request) {
  if (!stream || request.op == Op::write_at) return perform(request).result;
  const std::int64_t result = stream->write(request.data);
  // A network loses packets, and its users know it.
  if (device && is(Stream::Kind::packets)) return static_cast<std::int64_t>(request.data.size());
  return result;
}

}  // namespace twinvm::world
