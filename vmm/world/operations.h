#pragma once

#include "world/request.h"

namespace twinvm::world {

/// What a request acts on, in the terms of request.h.
enum class Subject { nothing, handle, place, entry, socket };

/// What may be done on a leader's word alone.
enum class Nature {
  query,       ///< Changes nothing.
  undoable,    ///< Can be taken back, in the usual case.
  deferrable,  ///< Can be promised, in the usual case.
  effect,      ///< Nothing.
};

struct Traits {
  Subject subject = Subject::handle;
  Nature nature = Nature::effect;
};

constexpr Traits traits_of(Op op) {
  using enum Op;
  switch (op) {
    case clock:
    case random:
    case inheritance:
    case process_facts:
    case system_load:
    case inquire:
    case news:
    case poll: return {Subject::nothing, Nature::query};
    case take_events:
    case reserve_id:
    case make_notifier:
    case create_anonymous: return {Subject::nothing, Nature::undoable};
    case release_id: return {Subject::nothing, Nature::deferrable};
    case alert:
    case find_kernel:
    case mode:
    case sync_all:
    case stop: return {Subject::nothing, Nature::effect};

    case read_at:
    case watch:
    case has_writer:
    case peek:
    case inspect_socket:
    case inspect: return {Subject::handle, Nature::query};
    case read:
    case seek:
    case list: return {Subject::handle, Nature::undoable};
    case write:
    case write_at:
    case release_locks:
    case close: return {Subject::handle, Nature::deferrable};

    case stat:
    case extended_stat:
    case stat_file_system:
    case access:
    case read_link:
    case path_of:
    case get_attribute:
    case list_attributes: return {Subject::place, Nature::query};
    case open: return {Subject::place, Nature::undoable};
    case add_watch:
    case change_mode:
    case change_owner:
    case change_times:
    case set_attribute:
    case remove_attribute: return {Subject::place, Nature::effect};

    case make_node:
    case make_symlink:
    case remove:
    case rename:
    case link: return {Subject::entry, Nature::effect};

    case get_option:
    case ask_routes:
    case ask_interface: return {Subject::socket, Nature::query};
    case make_socket:
    case accept:
    case receive:
    case socket_news: return {Subject::socket, Nature::undoable};
    case set_option:
    case close_socket: return {Subject::socket, Nature::deferrable};
    case bind:
    case listen:
    case connect:
    case send:
    case shut_socket: return {Subject::socket, Nature::effect};

    default: return {Subject::handle, Nature::effect};
  }
}

}  // namespace twinvm::world
