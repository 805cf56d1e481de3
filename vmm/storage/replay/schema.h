#pragma once

#include <algorithm>

#include "base/format/serial.h"
#include "base/format/version.h"
#include "engine/lockstep/record.h"

// How a recording stores the engine's steps. The engine may order and rename its own as it likes.
namespace twinvm {

/// A request is stored by its place here, so a new one goes last.
inline constexpr auto kStoredOps = [] {
  using enum Op;
  // clang-format off
  return std::array{
      clock, random, take_events, mode, inheritance, process_facts, system_load, stop, poll,
      create_anonymous, open, close, read, write, read_at, write_at, seek, list, sync,
      sync_file_system, truncate, allocate, set_append, lock_file, lock_range, inspect, control,
      stat, extended_stat, stat_file_system, access, read_link, path_of, change_mode,
      change_owner, change_times, get_attribute, list_attributes, set_attribute, remove_attribute,
      make_node, make_symlink, remove, rename, link, alert, sync_all, inquire, release_locks,
      control_file, has_writer, inspect_socket, shut_down, merge, watch, survey, news,
      reserve_id, release_id, make_notifier, peek, remove_watch, add_watch, make_socket, bind,
      listen, connect, accept, receive, send, set_option, get_option, shut_socket, close_socket,
      socket_news, ask_routes, ask_interface, find_kernel};
  // clang-format on
}();

void save(auto& archive, const Request& request) {
  const std::uint8_t op = std::ranges::find(kStoredOps, request.op) - kStoredOps.begin();
  archive(op, request.handle, request.args, request.path, request.data, request.new_handle,
          request.name);
  since(2, archive, request.credentials);
}

void load(auto& archive, Request& request) {
  std::uint8_t op = 0;
  archive(op, request.handle, request.args, request.path, request.data, request.new_handle,
          request.name);
  since(2, archive, request.credentials);
  if (op >= kStoredOps.size()) fail("a request is of an unknown kind");
  request.op = kStoredOps[op];
}

void serialize(auto& archive, Reply& reply) { archive(reply.result, reply.data); }

void serialize(auto& archive, ProbeWindow& window) {
  archive(window.base, window.borrowed_entry, window.width);
}

void serialize(auto& archive, Site& site) {
  archive(site.address, site.physical, site.code, site.window, site.inside_string,
          site.recently_written);
}

void serialize(auto& archive, Term& term) { archive(term.kind, term.where, term.value); }

void serialize(auto& archive, Target& target) {
  archive(target.site, target.cpu, target.digest, target.terms);
}

void serialize(auto& archive, Record::Exit& exit) {
  archive(raw(exit.regs), exit.cause, exit.inserted);
}

void serialize(auto& archive, Record::Call& call) { archive(call.request, call.reply, call.sum); }
void serialize(auto& archive, Record::Idle& idle) { archive(idle.wakeup); }
void serialize(auto& /*archive*/, Record::Attend& /*attend*/) {}
void serialize(auto& archive, Record::Rewrite& rewrite) { archive(rewrite.address, rewrite.trap); }

void serialize(auto& archive, Record::Revoke& revoke) { archive(revoke.uses); }

void serialize(auto& archive, Record::Checkpoint& checkpoint) {
  archive(checkpoint.target, checkpoint.digest, checkpoint.state_sum);
}

/// A step is stored by the place of its kind among these, so a new one goes last.
template <class... Kinds>
struct StepKinds {
  static void save(auto& archive, const Record& record) {
    std::int32_t index = 0;
    const auto save_if_it_is = [&](const auto* step) {
      if (step != nullptr) archive(index, *step);
      ++index;
    };
    (save_if_it_is(std::get_if<Kinds>(&record.body)), ...);
  }

  static void load(auto& archive, Record& record) {
    std::int32_t index = 0;
    archive(index);
    if (index < 0 || index >= std::int32_t{sizeof...(Kinds)})
      fail("a record is of an unknown kind");
    ((index-- == 0 ? archive(std::get<Kinds>(record.body = Kinds{})) : archive), ...);
  }
};

using StoredSteps = StepKinds<Record::Exit, Record::Call, Record::Idle, Record::Attend,
                              Record::Rewrite, Record::Checkpoint, Record::Revoke>;

void save(auto& archive, const Record& record) {
  StoredSteps::save(archive, record);
  archive(record.leader_time);
}

void load(auto& archive, Record& record) {
  StoredSteps::load(archive, record);
  archive(record.leader_time);
}

}  // namespace twinvm
