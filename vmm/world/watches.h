#pragma once

#include <array>
#include <map>
#include <set>

#include "base/clock.h"
#include "world/channel.h"
#include "world/holders.h"
#include "world/sighting.h"

namespace twinvm::world {

/// Notices when other processes may have changed the files that the guest has mapped.
///
/// inotify tells who opens, writes and closes them, and /proc who has them open. Stores through
/// another's mapping leave no trace, so a file that has a writer is always in the news. News is
/// numbered and is not used up by being read, so a rollback loses none.
class Watches {
 public:
  Watches();

  /// Serves Op::watch and Op::survey. `locked` is as in a Sighting.
  Reply look(const ChannelPtr& channel, const Request& request, bool locked);

  /// Serves Op::news.
  Reply news(std::int64_t since);

 private:
  using Stamp = std::array<std::int64_t, 3>;

  /// Where a file is kept decides how its changes can be noticed.
  enum class Home {
    local,
    network,  ///< Other hosts' changes show in its stamp.
    opaque,   ///< Nothing can be relied on.
    overlay,  ///< It is the guest's alone.
  };

  struct Watch {
    std::weak_ptr<Channel> channel;
    Handle handle = Handle::none;
    Home home = Home::local;
    bool on_fuse = false;
    int inotify_id = -1;
    Stamp stamp{};
    Holders holders;
    bool holders_known = false;
    std::int64_t last_news = 0;
  };

  static Stamp stamp_of(const struct stat& status);
  Watch& watch_for(const ChannelPtr& channel, Handle handle);
  void forget_closed();
  void take_events(const Watch* own_change);
  void announce(Watch& watch);
  void search(bool at_any_cost);
  static std::uint64_t describe(const Watch& watch, const Channel& channel);

  Fd inotify_;
  std::map<Identity, Watch> watches_;
  std::map<int, Identity> by_inotify_id_;
  std::set<Identity> polled_;
  std::size_t after_forgetting_ = 0;

  std::map<std::int64_t, Handle> news_;  ///< The latest for each file.
  std::int64_t first_number_;            ///< Random, which tells a resumed guest's numbers apart.
  std::int64_t last_number_;
  Instant searches_paid_{};  ///< When the time spent on searches will have been earned.
};

}  // namespace twinvm::world
