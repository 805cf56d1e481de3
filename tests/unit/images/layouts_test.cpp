// Finding the kernel. Each layout has the partitions, paths and kind of script that its
// distribution's cloud image has. The kernels are only words.

#include <random>
#include "support/seed.h"
#include "unit/images/fixture.h"

namespace twinvm::test {
namespace {

using Layouts = ImageTest;

constexpr const char* kBootUuid = "0b0b0b0b-1111-4222-8333-444444444444";

constexpr const char* kDebianScript = R"grub(
if [ -s $prefix/grubenv ]; then
  set have_grubenv=true
  load_env
fi
if [ "${next_entry}" ] ; then set default="${next_entry}"; else set default="${saved_entry}"; fi
if [ x"${feature_menuentry_id}" = xy ]; then id_option="--id"; else id_option=""; fi
function prepare {
  insmod part_gpt
  set root='hostdisk//dev/loop7,gpt1'
  search --no-floppy --fs-uuid --set=root --hint-bios=hd0,gpt1  0B0B0B0B-1111-4222-8333-444444444444
}
menuentry 'Debian GNU/Linux' --class debian $id_option 'simple' {
	prepare
	echo	'Loading Linux ...'
	linux	/boot/vmlinuz-6.1.0-10 root=UUID=0b0b ro  quiet
	initrd	/boot/microcode /boot/initrd.img-6.1.0-10
}
submenu 'Advanced options' $id_option 'advanced' {
	menuentry 'with 6.1.0-10' $id_option 'new' { prepare; linux /boot/vmlinuz-6.1.0-10; }
	menuentry 'with 6.1.0-9' $id_option 'old' {
		prepare
		linux /boot/vmlinuz-6.1.0-9 root=UUID=0b0b "name=two words"  # A comment
	}
}
if [ -f ${config_directory}/custom.cfg ]; then source ${config_directory}/custom.cfg; fi
)grub";

Partition debian_root(const std::string& environment) {
  return {"ext4",
          {{"boot/grub/grub.cfg", kDebianScript},
           {"boot/grub/grubenv", "# GRUB Environment Block\n" + environment + "####"},
           {"boot/vmlinuz-6.1.0-10", "new"},
           {"boot/vmlinuz-6.1.0-9", "old"},
           {"boot/microcode", "code"},
           {"boot/initrd.img-6.1.0-10", "ramdisk"}},
          kBootUuid};
}

TEST_F(Layouts, Debian) {
  const Partition efi{"vfat", {{"EFI/debian/grub.cfg", "configfile $prefix/grub.cfg"}}};
  const std::string newest =
      "new|coderamdisk|BOOT_IMAGE=/boot/vmlinuz-6.1.0-10 root=UUID=0b0b ro quiet";
  EXPECT_EQ(found_on(image("gpt", {{}, efi, debian_root("")})), newest);
  EXPECT_EQ(found_on(image("dos", {debian_root("next_entry=1>1\n")})), newest);
  for (const std::string choice : {"advanced>old", "1>1", "Advanced options>with 6.1.0-9"}) {
    EXPECT_EQ(found_on(image("dos", {debian_root("saved_entry=" + choice + '\n')})),
              R"(old||BOOT_IMAGE=/boot/vmlinuz-6.1.0-9 root=UUID=0b0b "name=two words")");
  }
}

TEST_F(Layouts, UbuntuWithItsOwnBootPartitionInACompressedImg) {
  constexpr const char* kScript = R"grub(
function gfxmode {
	set gfxpayload="${1}"
	if [ "${1}" = "keep" ]; then set vt_handoff=vt.handoff=7; else set vt_handoff=; fi
}
if [ "${recordfail}" != 1 -a ! -e ${prefix}/blacklist ]; then set mode=keep; else set mode=text; fi
set default="0"
menuentry 'Ubuntu' --class ubuntu --id 'simple' {
	gfxmode $mode
	if [ x$grub_platform = xxen ]; then insmod xzio; fi
	search --no-floppy --fs-uuid --set=root 0b0b0b0b-1111-4222-8333-444444444444
	if [ "${initrdfail}" = 1 ]; then
		linux	/vmlinuz-6.8.0-31-generic root=PARTUUID=01 fallback
	else
		linux	/vmlinuz-6.8.0-31-generic root=LABEL=cloudimg-rootfs ro  console=tty1 $vt_handoff $unset
		initrd	/initrd.img-6.8.0-31-generic
	fi
}
menuentry 'UEFI Firmware Settings' { fwsetup; }
)grub";
  const Partition boot{"ext4",
                       {{"grub/grub.cfg", kScript},
                        {"vmlinuz-6.8.0-31-generic", "noble"},
                        {"initrd.img-6.8.0-31-generic", "ramdisk"}},
                       kBootUuid};
  EXPECT_EQ(found_on(converted(image("gpt", {{"ext4", {{"boot/.keep", ""}}}, {}, {"vfat"}, boot}),
                               "ubuntu.img")),
            "noble|ramdisk|BOOT_IMAGE=/vmlinuz-6.8.0-31-generic root=LABEL=cloudimg-rootfs ro "
            "console=tty1 vt.handoff=7");
}

Partition fedora_boot(const std::string& type, const std::string& folder,
                      const std::string& environment) {
  Partition boot{type, {{folder + "grub2/grubenv", environment}}, kBootUuid};
  boot.files[folder + "grub2/grub.cfg"] = R"grub(
if [ -f ${config_directory}/grubenv ]; then load_env -f ${config_directory}/grubenv; fi
set default="${saved_entry}"
search --no-floppy --fs-uuid --set=root 0b0b0b0b-1111-4222-8333-444444444444
search --no-floppy --fs-uuid --set=boot 0b0b0b0b-1111-4222-8333-444444444444
if [ -z "${kernelopts}" ]; then set kernelopts="root=UUID=f0 ro rootflags=subvol=root"; fi
insmod blscfg
blscfg
)grub";
  for (const std::string version : {"0-rescue", "6.9.7-200.fc40", "6.10.3-200.fc40"}) {
    boot.files[fmt::format("{}loader/entries/ab12-{}.conf", folder, version)] = fmt::format(
        "title Fedora ({0})\nlinux /{1}vmlinuz-{0}\ninitrd /{1}initramfs.img "
        "$tuned_initrd\noptions $kernelopts\ngrub_users $grub_users\n",
        version, folder);
    boot.files[fmt::format("{}vmlinuz-{}", folder, version)] = version;
  }
  boot.files[folder + "initramfs.img"] = "ramdisk";
  return boot;
}

TEST_F(Layouts, FedoraWithLoaderEntries) {
  const std::string rest = "|ramdisk|root=UUID=f0 ro rootflags=subvol=root";
  const Partition root{"btrfs", {{"root/boot/.keep", ""}, {"home/.keep", ""}}};
  EXPECT_EQ(found_on(image("gpt", {{}, {"vfat"}, fedora_boot("ext4", "", ""), root})),
            "6.10.3-200.fc40" + rest);
  EXPECT_EQ(found_on(image("gpt", {fedora_boot("xfs", "", "saved_entry=ab12-6.9.7-200.fc40\n")})),
            "6.9.7-200.fc40" + rest);
  EXPECT_EQ(found_on(image("dos", {fedora_boot("btrfs", "root/boot/", "")})),
            "6.10.3-200.fc40" + rest);
}

TEST_F(Layouts, AlpineWithExtlinuxAndNoPartitions) {
  const std::string settings =
      "# Generated\r\nDEFAULT menu.c32\r\nTIMEOUT 10\r\nLABEL lts\r\n  LINUX vmlinuz-lts\r\n"
      "LABEL virt\r\n  MENU DEFAULT\r\n  MENU LABEL Linux virt\r\n  LINUX vmlinuz-virt\r\n  INITRD "
      "initramfs-virt\r\n"
      "  APPEND root=LABEL=/ modules=ext4\r\n";
  EXPECT_EQ(found_on(image("", {{"ext4",
                                 {{"boot/extlinux.conf", settings},
                                  {"boot/vmlinuz-virt", "virt"},
                                  {"boot/initramfs-virt", "ramdisk"}}}})),
            "virt|ramdisk|root=LABEL=/ modules=ext4");
}

TEST_F(Layouts, LoaderEntriesAloneOnTheEfiPartition) {
  const Partition efi{"vfat",
                      {{"loader/loader.conf", "default a-*\n"},
                       {"loader/entries/a-1.conf", "linux /one\noptions x\noptions y\n"},
                       {"loader/entries/b-2.conf", "linux /two\n"},
                       {"one", "first"}}};
  EXPECT_EQ(found_on(image("gpt", {efi})), "first||x y");
}

using Unbootable = ImageTest;

TEST_F(Unbootable, TheMessageSaysWhatWasFound) {
  const std::string disk = image("gpt", {{"ext4", {{"etc/hostname", "x"}}}, {}});
  EXPECT_THAT(
      [&] { found_on(disk); },
      is_refused_with(
          "found partition 1 of disk 0 (ext2/3/4), partition 2 of disk 0 with no file system"));
}

TEST_F(Unbootable, ScriptsThatAreWrongOrNeverEnd) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "it has no entry"},
      {"menuentry Windows { chainloader +1; }", R"(its default entry "Windows" loads no Linux)"},
      {"menuentry a { linux /gone; }", R"(needs "/gone", which is not on disk 0)"},
      {"menuentry a { linux (host)/etc/passwd; }",
       R"(needs "/etc/passwd", which is not on disk 0)"},
      {"menuentry a {\nlinux 'x", "in line 2, a quote is not closed"},
      {"if true; then echo", "'fi' is missing"},
      {"source $prefix/grub.cfg", "includes itself without end"},
      {"function f { f; }\nf", "calls or includes itself"},
      {"while true; do echo; done", "it runs without end"},
      {"a=x; while true; do a=$a$a; done", "it runs without end"},
      {"function f { submenu s { f; }; }\nf", "it runs without end"},
      {std::string(2 * kMiB, ' '), "larger than 1 MiB"}};
  for (const auto& [script, cause] : cases) {
    const std::string disk = image("", {{"ext4", {{"boot/grub/grub.cfg", script}}}});
    EXPECT_THAT([&] { found_on(disk); }, is_refused_with(cause)) << script.substr(0, 80);
  }
}

TEST_F(Unbootable, ALinkThatLeadsToItself) {
  const std::string disk =
      image("", {{"ext4", {{"boot/grub/grub.cfg", "menuentry a { linux /loop; }"}}}});
  must_run({{"/sbin/debugfs", "-w", "-R", "symlink loop loop", disk}});
  EXPECT_THAT([&] { found_on(disk); }, is_refused_with("too deep nesting of symlinks"));
}

TEST_F(Unbootable, ATruncatedRawImage) {
  const std::string disk = image("dos", {debian_root("")});
  std::filesystem::resize_file(disk, 5 * kMiB);
  EXPECT_THAT([&] { found_on(disk); },
              is_refused_with("the image is truncated: partition 1 of disk 0"));
}

TEST_F(Unbootable, RandomDamageGivesAnErrorOrAKernelAndChangesNothing) {
  const std::string sound{text_of(read_file(image("dos", {debian_root("")})))};
  std::mt19937_64 random{seed()};
  int refused = 0;
  for (int round = 0; round < 12; ++round) {
    std::string bytes = sound;
    // The partition table, then the superblock, and then what follows it.
    const std::size_t start = round == 0 ? 446 : kMiB + kKiB, span = std::size_t{64} << round;
    for (std::size_t i = 0; i < 64 + span / 8; ++i)
      bytes[start + random() % span] = static_cast<char>(random());
    try {
      found_on(scratch_.write("damaged", bytes));
    } catch (const Error&) {
      ++refused;
    }
    ASSERT_TRUE(scratch_.read("damaged") == bytes);
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace twinvm::test
