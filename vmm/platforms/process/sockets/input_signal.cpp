#include "platforms/process/sockets/input_signal.h"

#include <poll.h>

#include "platforms/process/signals/delivery.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

unsigned lasting_events(const Sockets& sockets, const Socket& socket) {
  return state_of_socket(sockets, socket.id) & (POLLOUT | POLLRDHUP | POLLHUP);
}

}  // namespace

void set_input_signal(Call& call, Socket& socket, bool wanted) {
  if (wanted && (socket.state != Socket::State::connected || socket.outside != Handle::none)) {
    call.unsupported("O_ASYNC on a socket that is not connected to another of the guest's", 0);
  }
  socket.signalled_events.reset();
  if (wanted) socket.signalled_events = lasting_events(call.tree().sockets, socket);
}

void signal_owner(ProcessTree& tree, Socket& socket, bool has_new_data) {
  if (!socket.signalled_events) return;
  const unsigned now = lasting_events(tree.sockets, socket);
  const unsigned gained = now & ~std::exchange(*socket.signalled_events, now);
  if (gained == 0 && !has_new_data) return;
  if (socket.owner < 0) return signal_group(tree, -socket.owner, SIGIO);
  if (Process* owner = tree.find(socket.owner)) send(*owner, nullptr, {SIGIO, SI_KERNEL});
}

}  // namespace twinvm::process
