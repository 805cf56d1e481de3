#include "tools/libvirt/run.h"

#include <sys/socket.h>

#include "base/passing.h"
#include "world/disk/qcow2_chain.h"

namespace twinvm::libvirt {
namespace {

// The descriptors of `twinvm boot`.
constexpr int kControlFd = 3;
constexpr int kTapFd = 4;

constexpr const char* kGuestEnded = "the guest has ended";

}  // namespace

Run::Run(const Invocation& invocation, const Fd& console, control::Announcer on_event)
    : on_event_(std::move(on_event)) {
  for (const auto& [image, listed] : invocation.backing_files) {
    const auto same = [](const auto& one, const auto& other) {
      return std::filesystem::equivalent(one, other);
    };
    if (std::ranges::equal(listed, world::Qcow2Chain{image}.backing_files(), same)) continue;
    fail("the <backingStore> of {} is not the one that the image itself names", image);
  }
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  socket_ = std::move(ours);
  Launch launch{.arguments = {std::filesystem::read_symlink("/proc/self/exe"), "boot", "--paused",
                              "--qmp", fmt::format("/dev/fd/{}", kControlFd)},
                .descriptors = {{STDIN_FILENO, console.get()},
                                {STDOUT_FILENO, console.get()},
                                {kControlFd, theirs.get()}}};
  std::vector<std::string>& words = launch.arguments;
  if (invocation.tap >= 0) {
    launch.descriptors[kTapFd] = invocation.tap;
    words.insert(words.end(), {"--net", fmt::format("tap=/dev/fd/{}", kTapFd)});
  }
  words.insert(words.end(), invocation.boot.begin(), invocation.boot.end());
  process_.emplace(launch);

  execute("qmp_capabilities");
  // This waits until the guest is loaded and at rest, so that `cont` is sure to cause a RESUME.
  execute("stop");
}

Run::~Run() {
  for (const auto& reply : unanswered_) *reply = {{"error", {{"desc", kGuestEnded}}}};
}

Answer Run::execute(const std::string& command, const Json& arguments, const Fd& enclosed) {
  const std::string request = control::to_text({{"execute", command}, {"arguments", arguments}});
  // The other side would hang up, and leave the guest out of reach.
  if (request.size() >= control::Framer::kLongestText) fail("the command is too long");
  // If this fails the process is ending, and then the command is answered by the destructor.
  send_with(socket_.get(), bytes_of_text(request), enclosed, 0);

  return [reply = unanswered_.emplace_back(std::make_shared<Json>())]() -> std::optional<Json> {
    if (reply->is_null()) return std::nullopt;
    if (reply->contains("error")) throw Error{reply->at("error").value("desc", "")};
    return reply->at("return");
  };
}

void Run::watch(Poller& poller) {
  if (socket_) poller.watch(socket_.get(), POLLIN, [this](int) { listen(); });
  poller.watch(process_->ended().get(), POLLIN, [](int) {});
}

bool Run::listen() {
  std::array<char, 16 * kKiB> block;
  const ssize_t count = ::recv(socket_.get(), block.data(), block.size(), MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) socket_ = {};
  if (count <= 0) return false;
  framer_.feed({block.data(), static_cast<std::size_t>(count)});
  while (const std::optional<std::string> text = framer_.next()) hear(Json::parse(*text));
  return true;
}

void Run::hear(const Json& message) {
  if (message.contains("event")) {
    on_event_(message["event"], message.value("data", Json{}));
  } else if (!message.contains("QMP") && !unanswered_.empty()) {
    *unanswered_.front() = message;
    unanswered_.pop_front();
  }
}

std::optional<int> Run::status() {
  const std::optional<int> status = process_->wait_until(Clock::now());
  if (!status) return std::nullopt;
  while (listen()) {
  }
  return shell_status(*status);
}

}  // namespace twinvm::libvirt
