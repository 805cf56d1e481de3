#include "tools/images/seed.h"

#include "unit/images/fixture.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class Seeds : public ImageTest {
 protected:
  /// Both of its files, as GRUB reads them.
  std::string files_for(const std::string& user_data,
                        const std::string& keys = "ssh-ed25519 AAAAC3 \"a\": b\n") const {
    const Bytes seed =
        images::make_seed(scratch_.write("user-data", user_data), {scratch_.write("keys", keys)});
    const std::string iso = scratch_.write("iso", text_of(seed));
    EXPECT_THAT(must_run({{"grub-fstest", "--", iso, "ls", "-l"}}), HasSubstr("Label `CIDATA'"));
    return must_run({{"grub-fstest", iso, "cat", "/user-data"}}) +
           must_run({{"grub-fstest", iso, "cat", "/meta-data"}});
  }
};

TEST_F(Seeds, HoldTheSameHoweverTheFilesWereSaved) {
  const std::string clean = files_for("#cloud-config\nhostname: x\n");
  EXPECT_THAT(clean, testing::StartsWith("#cloud-config\nhostname: x\n{\"instance-id\""));
  EXPECT_THAT(clean, HasSubstr(R"("public-keys":["ssh-ed25519 AAAAC3 \"a\": b"])"));
  EXPECT_EQ(files_for("\xef\xbb\xbf\r\n#cloud-config\r\nhostname: x\r\n",
                      "\xef\xbb\xbf# Mine\r\n\r\nssh-ed25519 AAAAC3 \"a\": b "),
            clean);
  EXPECT_NE(files_for("#cloud-config\nhostname: y\n").substr(clean.find('{')),
            clean.substr(clean.find('{')));
}

TEST_F(Seeds, RefuseWhatWouldBeIgnoredOrMustNotLeave) {
  const std::string fine = "#!/bin/sh\n";
  EXPECT_THAT([&] { files_for("hostname: x\n"); },
              is_refused_with("its first line must be #cloud-config"));
  EXPECT_THAT([&] { files_for("\xff\xfe#"); }, is_refused_with("UTF-16"));
  EXPECT_THAT([&] { files_for("#cloud-config\nname: Andr\xe9\n"); },
              is_refused_with("not in UTF-8"));
  EXPECT_THAT([&] { files_for(std::string(5 * kMiB, '#')); }, is_refused_with("larger than 4 MiB"));
  EXPECT_THAT([&] { files_for(fine, "-----BEGIN OPENSSH PRIVATE KEY-----\n"); },
              is_refused_with("is a private key"));
  EXPECT_THAT([&] { files_for(fine, "\nssh-rsa\n"); }, is_refused_with("line 2 of"));
  EXPECT_THAT([&] { files_for(fine, ""); }, is_refused_with("holds no key"));
}

}  // namespace
}  // namespace twinvm::test
