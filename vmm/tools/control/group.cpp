#include "tools/control/group.h"

#include <poll.h>
#include <sys/socket.h>

#include <csignal>
#include <future>
#include <list>
#include <random>
#include <set>

#include "base/child.h"
#include "base/finally.h"
#include "base/poller.h"
#include "tools/control/client.h"
#include "tools/control/socket.h"

namespace twinvm::control {
namespace {

class Member {
 public:
  Member(const std::string& socket, const std::string& via)
      : name_(socket), client_(socket, reach(socket, via)) {
    client_.wait_without_limit();
  }

  Json execute(const std::string& command, const Json& arguments = Json::object()) {
    try {
      return client_.execute(command, arguments);
    } catch (const Client::HungUp&) {
      throw;
    } catch (const Error& error) {
      fail("{}: {}", name_, error.what());
    }
  }

  Json settle() { return execute("group-step", {{"step", "settle"}}); }

  bool was_running = false;

 private:
  Fd reach(const std::string& socket, const std::string& via) {
    const std::size_t colon = socket.find(':');
    if (colon == std::string::npos || socket.find('/') < colon || std::filesystem::exists(socket))
      return connect_to(socket);
    if (colon == 0 || socket.starts_with('-')) fail("'{}' does not start with a host", socket);
    auto [own, theirs] = socket_pair(SOCK_STREAM);
    // The path goes as data, since ssh would hand it to a shell.
    write_all(own.get(), bytes_of_text(socket.substr(colon + 1) + '\n'), socket);
    relay_.emplace(Launch{
        .arguments = {"/bin/sh", "-c", "exec " + via + R"( "$@")", "sh", socket.substr(0, colon),
                      std::filesystem::read_symlink("/proc/self/exe"), "group", "relay"},
        .descriptors = {{STDIN_FILENO, theirs.get()}, {STDOUT_FILENO, theirs.get()}},
        .last_signal = SIGTERM});
    return std::move(own);
  }

  std::string name_;
  std::optional<Child> relay_;
  Client client_;
};

using Members = std::list<Member>;

/// Throws what the first to fail has thrown, once all are done.
void on_all(Members& members, const std::function<void(Member&)>& job) {
  std::vector<std::future<void>> jobs;
  for (Member& member : members)
    jobs.push_back(std::async(std::launch::async, job, std::ref(member)));
  for (std::future<void>& each : jobs) each.get();
}

/// Returns the directory of the first. A checkpoint of only some would leave the others with none
/// that fits.
std::string require_whole_group(Members& members) {
  std::vector<Json> states;
  for (Member& member : members) states.push_back(member.settle());
  std::set<std::string> directories;
  for (const Json& state : states) {
    if (!directories.insert(state["directory"]).second)
      fail("the guest of {} is named twice", state["directory"].get<std::string>());
    if (state["id"] != states[0]["id"])
      fail("these guests are not of one group: their last checkpoints differ");
  }
  const std::size_t before = states[0]["members"];
  if (before != 0 && before != members.size())
    fail("the group has {} members, and all must be named", before);
  return states[0]["directory"];
}

void save_all(Members& members, const std::string& decider) {
  std::random_device device;
  const auto id = std::uniform_int_distribution<std::int64_t>{1}(device);
  on_all(members, [](Member& member) {
    member.was_running = member.execute("query-status")["running"];
    member.execute("stop");
  });
  on_all(members, [&](Member& member) {
    member.execute(
        "group-step",
        {{"step", "save"}, {"id", id}, {"members", members.size()}, {"decider", decider}});
  });
  members.front().execute("group-step", {{"step", "decide"}, {"id", id}});
}

}  // namespace

void checkpoint_group(const GroupOptions& options) {
  if (options.sockets.empty()) fail("usage: twinvm group checkpoint [options] SOCKET...");
  Members members;
  for (const std::string& socket : options.sockets) members.emplace_back(socket, options.via);
  const std::string decider = require_whole_group(members);

  // Nobody else would let the members go on.
  for (const int number : {SIGINT, SIGTERM, SIGHUP})
    static_cast<void>(std::signal(number, SIG_IGN));
  const auto release = [&] {
    on_all(members, [](Member& member) {
      const Finally go_on{[&] {
        try {
          if (member.was_running) member.execute("cont");
        } catch (const Error&) {
          // It has ended.
        }
      }};
      member.settle();
    });
  };
  try {
    save_all(members, decider);
  } catch (const Error& error) {
    try {
      release();
    } catch (const Error&) {
      // The first failure is the one to tell of.
    }
    fail("the group's checkpoint has failed: {}", error.what());
  }
  release();
}

int relay_to_member() {
  std::string path;
  for (char letter = 0; ::read(STDIN_FILENO, &letter, 1) == 1 && letter != '\n';) path += letter;
  const Fd socket = connect_to(path);
  for (bool open = true; open;) {
    Poller poller;
    for (const auto& ends :
         {std::pair{STDIN_FILENO, socket.get()}, std::pair{socket.get(), STDOUT_FILENO}}) {
      poller.watch(ends.first, POLLIN, [&open, ends](int) {
        std::array<std::uint8_t, 4 * kKiB> block{};
        const ssize_t count = ::read(ends.first, block.data(), block.size());
        open = open && count > 0;
        if (count > 0) write_all(ends.second, ByteView{block}.first(count), "the relay");
      });
    }
    poller.wait_until();
  }
  return 0;
}

}  // namespace twinvm::control
