// The server of a shared folder, asked by a kernel that need not keep to the rules.

#include <gmock/gmock.h>

#include "platforms/pc/share/server.h"
#include "support/command.h"
#include "support/seed.h"
#include "unit/world/fixture.h"

namespace twinvm::test {
namespace {

namespace fs = std::filesystem;
using pc::share::NodeId;

constexpr NodeId kTop = pc::share::Nodes::kRoot;

class SharedFolders : public WorldTest {
 protected:
  SharedFolders() {
    fs::create_directories(folder_.path + "/inner");
    scratch_.write("secret", "kept");
    scratch_.write("shared/inner/file", "text");
    fs::create_symlink(scratch_.path(), folder_.path + "/out");
    fs::create_symlink("../secret", folder_.path + "/leak");
    session_ = pc::share::begin_session(folder_, world_);
  }

  /// The errno. The reply's body is left in `body_`.
  int send(std::uint32_t opcode, NodeId node, ByteView fixed,
           const std::vector<std::string>& names = {}) {
    Bytes request = copy_of(bytes_of(fuse_in_header{.opcode = opcode, .nodeid = node}));
    request.insert(request.end(), fixed.begin(), fixed.end());
    for (const std::string& name : names)
      request.insert(request.end(), name.c_str(), name.c_str() + name.size() + 1);
    const Bytes reply = pc::share::Server{folder_, session_, world_}.answer(request, kPageSize);
    body_ = copy_of(ByteView{reply}.subspan(sizeof(fuse_out_header)));
    return -load<fuse_out_header>(reply).error;
  }

  NodeId node_of(NodeId folder, const std::string& name) {
    EXPECT_EQ(send(FUSE_LOOKUP, folder, {}, {name}), 0);
    return load<fuse_entry_out>(body_).nodeid;
  }

  int open_node(NodeId node, std::uint32_t flags) {
    return send(FUSE_OPEN, node, bytes_of(fuse_open_in{flags}));
  }

  pc::SharedFolder folder_{scratch_ / "shared"};
  pc::share::Session session_;
  Bytes body_;
};

TEST_F(SharedFolders, NoNameLinkOrHandleLeadsOut) {
  for (const char* name : {"..", "../secret", "out/secret", "/etc", ""})
    EXPECT_EQ(send(FUSE_LOOKUP, kTop, {}, {name}), EINVAL);
  EXPECT_EQ(send(FUSE_LOOKUP, node_of(kTop, "out"), {}, {"secret"}), ENOTDIR);
  EXPECT_EQ(send(FUSE_UNLINK, node_of(kTop, "out"), {}, {"secret"}), ENOTDIR);
  EXPECT_EQ(open_node(node_of(kTop, "leak"), O_RDONLY), EPERM);
  EXPECT_EQ(send(FUSE_CREATE, kTop, bytes_of(fuse_create_in{O_RDWR}), {"leak"}), EEXIST);
  EXPECT_EQ(send(FUSE_SETATTR, node_of(kTop, "leak"), bytes_of(fuse_setattr_in{FATTR_SIZE})),
            EPERM);
  EXPECT_EQ(send(FUSE_WRITE, kTop, bytes_of(fuse_write_in{.fh = STDOUT_FILENO})), EBADF);

  // A folder that the guest knows becomes a link.
  scratch_.write("shared/inner/secret", "");
  const NodeId inner = node_of(kTop, "inner"), known = node_of(inner, "secret");
  fs::remove_all(folder_.path + "/inner");
  fs::create_symlink("..", folder_.path + "/inner");
  EXPECT_EQ(open_node(known, O_RDONLY), ESTALE);
  EXPECT_EQ(send(FUSE_LOOKUP, inner, {}, {"secret"}), ESTALE);
}

TEST_F(SharedFolders, NothingGainsRightsOnTheHost) {
  EXPECT_EQ(send(FUSE_MKNOD, kTop, bytes_of(fuse_mknod_in{S_IFBLK | S_IRWXU}), {"disk"}), EPERM);
  ASSERT_EQ(
      send(FUSE_CREATE, kTop, bytes_of(fuse_create_in{O_WRONLY, S_ISUID | S_IRWXU}), {"tool"}), 0);
  ASSERT_EQ(send(FUSE_SETATTR, node_of(kTop, "tool"),
                 bytes_of(fuse_setattr_in{.valid = FATTR_MODE, .mode = S_ISUID | S_IRWXU})),
            0);
  EXPECT_EQ(fs::status(folder_.path + "/tool").permissions(), fs::perms::owner_all);
  fs::permissions(folder_.path + "/tool", fs::perms::set_uid, fs::perm_options::add);
  EXPECT_EQ(open_node(node_of(kTop, "tool"), O_WRONLY), EPERM);
}

TEST_F(SharedFolders, AFileFollowsItsFolderAndOutlivesItsName) {
  const NodeId inner = node_of(kTop, "inner"), file = node_of(inner, "file");
  ASSERT_EQ(send(FUSE_RENAME, kTop, bytes_of(fuse_rename_in{kTop}), {"inner", "moved"}), 0);
  ASSERT_EQ(open_node(file, O_RDONLY), 0);
  const std::uint64_t handle = load<fuse_open_out>(body_).fh;
  ASSERT_EQ(send(FUSE_UNLINK, inner, {}, {"file"}), 0);
  EXPECT_EQ(send(FUSE_GETATTR, file, {}), 0);
  ASSERT_EQ(send(FUSE_READ, file, bytes_of(fuse_read_in{.fh = handle, .offset = 1, .size = 9})), 0);
  EXPECT_EQ(text_of(body_), "ext");
}

TEST_F(SharedFolders, RandomRequestsChangeNothingOutsideAndNothingThatIsReadOnly) {
  const std::vector<std::string> names{"inner",  "file", "out",       "leak",
                                       "secret", "..",   "../secret", "new"};
  const auto listing = [](const std::string& folder) {
    return run({{"find", folder, "-path", folder + "/shared", "-prune", "-o", "-printf",
                 "%p %s %m %T@\n"}})
        .out;
  };
  std::mt19937_64 random{seed()};
  for (const bool read_only : {true, false}) {
    folder_.read_only = read_only;
    const std::string watched = read_only ? folder_.path : scratch_.path().native(),
                      before = listing(watched);
    int served = 0;
    for (int round = 0; round < 5000; ++round) {
      std::vector<std::uint32_t> words(std::array{0, 2, 4, 10, 22}.at(random() % 5));
      for (std::uint32_t& word : words) word = random() % 2 == 0 ? 0 : random() % 16;
      const std::uint32_t opcode =
          random() % 3 == 0 ? std::uint64_t{FUSE_LOOKUP} : random() % (FUSE_RENAME2 + 1);
      if (opcode == FUSE_DESTROY) continue;
      served += send(opcode, random() % 12, copy_all(words),
                     {names[random() % names.size()], names[random() % names.size()]}) == 0
                    ? 1
                    : 0;
    }
    EXPECT_GT(served, 100);
    EXPECT_EQ(listing(watched), before);
  }
}

}  // namespace
}  // namespace twinvm::test
