// How descriptors met the shared mappings of version 1. See mappings.cpp.

#include <unistd.h>

#include "platforms/process/memory/coherent_world.h"

namespace twinvm::process {
namespace {

constexpr std::uint64_t kToTheEnd = UINT64_MAX;

bool concerns_contents(Op op) {
  constexpr std::array kOps{Op::read, Op::read_at,  Op::write,   Op::write_at,
                            Op::sync, Op::truncate, Op::allocate};
  return std::ranges::count(kOps, op) != 0;
}

}  // namespace

Reply CoherentWorld::call_as_version_1(Request request) {
  if (concerns_contents(request.op) && spaces_.first().shares_files()) {
    const auto file = identify(world_, request.handle);
    if (file && !spaces_.first().copies_of(*file, 0, kToTheEnd).empty())
      return call_on_file(*file, request);
  }
  return world_.call(std::move(request));
}

Reply CoherentWorld::call_on_file(FileId file, const Request& request) {
  const auto& args = request.args;
  switch (request.op) {
    case Op::read: write_back(file, position(request.handle), args[0]); break;
    case Op::read_at: write_back(file, args[1], args[0]); break;
    case Op::sync: write_back(file, 0, kToTheEnd); break;
    case Op::truncate: write_back(file, args[0], 1); break;
    case Op::allocate: write_back(file, args[1], kToTheEnd); break;
    default: break;
  }
  Reply reply = world_.call(request);
  if (reply.result < 0) return reply;
  const auto written = [&] { return ByteView{request.data}.first(reply.result); };
  switch (request.op) {
    case Op::write:
      spaces_.first().file_written(file, position(request.handle) - reply.result, written());
      break;
    case Op::write_at: spaces_.first().file_written(file, args[0], written()); break;
    case Op::truncate: spaces_.first().file_changed(file, args[0], kToTheEnd); break;
    case Op::allocate:
      if (args[0] != 0) spaces_.first().file_changed(file, args[1], kToTheEnd);
      break;
    default: break;
  }
  return reply;
}

void CoherentWorld::write_back(FileId file, std::uint64_t offset, std::uint64_t size) {
  for (const Region& view : spaces_.first().copies_of(file, offset, size))
    spaces_.first().write_back(view.range);
}

std::int64_t CoherentWorld::position(Handle handle) {
  return world_.call({.op = Op::seek, .handle = handle, .args = {0, SEEK_CUR}}).result;
}

}  // namespace twinvm::process
