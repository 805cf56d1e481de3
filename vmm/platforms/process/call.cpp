#include "platforms/process/call.h"

#include <climits>

#include "platforms/process/signals/delivery.h"
#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"
#include "world/operations.h"

namespace twinvm::process {

Bytes Call::read(VirtualAddress from, std::size_t size) {
  if (readable(from, size) < size) throw Refusal{EFAULT};
  Bytes bytes(size);
  if (!process_.memory().read(from, bytes)) throw Refusal{EFAULT};
  return bytes;
}

void Call::write(VirtualAddress to, ByteView bytes) {
  if (!process_.memory().write(to, bytes)) throw Refusal{EFAULT};
}

std::string Call::text(VirtualAddress from, std::size_t limit, int too_long) {
  std::string text;
  while (text.size() < limit) {
    const VirtualAddress next = from + text.size();
    const Bytes page = read(next, std::min(kPageSize - next.page_offset(), limit - text.size()));
    const std::size_t end = text_of(page).find('\0');
    text += text_of(page).substr(0, end);
    if (end != std::string::npos) return text;
  }
  throw Refusal{too_long};
}

std::string Call::path(VirtualAddress from) { return text(from, PATH_MAX, ENAMETOOLONG); }

std::size_t Call::readable(VirtualAddress from, std::size_t size) const {
  return process_.memory().accessible(from, size, PROT_READ);
}

std::size_t Call::writable(VirtualAddress to, std::size_t size) const {
  return process_.memory().accessible(to, size, PROT_WRITE);
}

Progress& Call::progress() { return thread_.progress; }

Instant Call::now() { return monotonic_now(world()); }

Instant Call::deadline_after(Duration timeout) {
  std::optional<Instant>& deadline = progress().deadline;
  if (!deadline) deadline = later_by(now(), timeout);
  return *deadline;
}

Duration Call::timeout_at(VirtualAddress from) { return checked_duration(get<timespec>(from)); }

void Call::mask_signals_meanwhile(SignalSet mask) {
  ThreadSignals& signals = thread_.signals;
  if (!signals.blocked_after_call) signals.blocked_after_call = signals.blocked;
  signals.blocked = mask & ~kUnblockable;
}

void Call::notify(ObjectId object) {
  if (!in_version_1() || process_.threads.all().size() > 1) process_.tree.notify(object);
}

OpenFiles& Call::open_files() { return process_.tree.open_files; }

ProcessTree& Call::tree() { return process_.tree; }

World& Call::world() { return process_.saved_ids ? *this : process_.world; }

Reply Call::call(Request request) {
  const world::Traits traits = world::traits_of(request.op);
  const bool depends_on_user =
      traits.subject == world::Subject::place || traits.subject == world::Subject::entry ||
      request.op == Op::create_anonymous ||
      (traits.subject == world::Subject::socket && !request.name.empty()) ||
      request.op == Op::listen;
  if (depends_on_user) {
    const ProcessFacts& facts = process_.facts;
    const bool real =
        request.op == Op::access &&
        (std::exchange(request.args[0], request.args[0] | AT_EACCESS) & AT_EACCESS) == 0;
    request.credentials = {real ? facts.user : facts.effective_user,
                           real ? facts.user_group : facts.effective_group};
    std::copy_n(facts.groups.begin(), facts.group_count, std::back_inserter(request.credentials));
  }
  return process_.world.call(std::move(request));
}

Files& Call::files() { return process_.files; }

void Call::raise(int signal) { send(process_, &thread_, sent_by(process_, signal, SI_USER)); }

std::int64_t Call::unsupported(std::string_view what, int error) {
  process_.stop_at(what);
  return -error;
}

std::int64_t Call::noted_as_unsupported(std::string_view what, int error) {
  process_.note_unsupported(what);
  return -error;
}

bool Call::in_version_1() const { return process_.version == 1; }

int Call::process_id() const { return process_.facts.id; }

int Call::thread_id() const { return thread_.id; }

std::uint64_t Call::descriptor_limit() const {
  return process_.facts.limits[RLIMIT_NOFILE].rlim_cur;
}

}  // namespace twinvm::process
