#include "tools/libvirt/invocation.h"

#include <gmock/gmock.h>

#include <sstream>

#include "base/error.h"

namespace twinvm::libvirt {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Invocation parse_line(const std::string& line) {
  std::istringstream words{line};
  return parse_invocation({std::istream_iterator<std::string>{words}, {}});
}

// What libvirt 9.0 makes of examples/domain.xml.
constexpr const char* kExample = R"(
  -name guest=twin,debug-threads=on -S
  -object secret,id=masterKey0,format=raw,file=/lib/domain-1-twin/master-key.aes
  -machine microvm,usb=off,dump-guest-core=off -accel kvm -m 256 -overcommit mem-lock=off
  -smp 1,sockets=1,cores=1,threads=1 -uuid 9b0ed125-d036-44ee-82dd-e3fbd05ad6f7
  -display none -no-user-config -nodefaults
  -chardev socket,id=charmonitor,fd=16,server=on,wait=off
  -mon chardev=charmonitor,id=monitor,mode=control -rtc base=utc -no-shutdown -boot strict=on
  -kernel /srv/vmlinuz -initrd /srv/initrd
  -blockdev {"driver":"file","filename":"/srv/disk","node-name":"storage","auto-read-only":true,"discard":"unmap"}
  -blockdev {"node-name":"format","read-only":false,"driver":"raw","file":"storage"}
  -device virtio-blk-device,drive=format,id=virtio-disk0,bootindex=1,serial=data
  -netdev user,id=hostnet0 -device virtio-net-device,netdev=hostnet0,id=net0,mac=52:54:00:77:00:01
  -chardev pty,id=charserial0 -device isa-serial,chardev=charserial0,id=serial0,index=0
  -audiodev {"id":"audio1","driver":"none"} --mode=reliable -msg timestamp=on )";

TEST(QemuArguments, OfADomainBecomeThoseOfBoot) {
  const Invocation domain = parse_line(kExample);
  EXPECT_THAT(domain.boot,
              ElementsAre("--memory", "256", "--cpus", "1", "--kernel", "/srv/vmlinuz", "--initrd",
                          "/srv/initrd", "--disk", "/srv/disk,rw,format=raw,serial=data", "--net",
                          "user", "--mac", "52:54:00:77:00:01", "--mode=reliable"));
  EXPECT_THAT(domain.monitors, ElementsAre(Place{.fd = 16}));
  EXPECT_EQ(domain.serial.id, "charserial0");
  EXPECT_EQ(domain.serial.kind, Chardev::Kind::pty);
  EXPECT_EQ(domain.private_folder, "/lib/domain-1-twin");
  EXPECT_TRUE(domain.paused && domain.outlives_guest);
  EXPECT_FALSE(domain.probe || domain.incoming);
}

TEST(QemuArguments, OfAProbeNeedNoGuest) {
  const Invocation probe = parse_line(
      "-S -no-user-config -nodefaults -nographic -machine none,accel=kvm:tcg "
      "-qmp unix:/a,,b/qmp,server=on,wait=off -pidfile /a/pid -daemonize");
  EXPECT_TRUE(probe.probe && probe.daemonize);
  EXPECT_EQ(probe.pidfile, "/a/pid");
  EXPECT_THAT(probe.monitors, ElementsAre(Place{.path = "/a,b/qmp"}));
}

TEST(QemuArguments, NameDescriptorsThatLibvirtOpened) {
  const Invocation domain = parse_line(
      "-add-fd set=0,fd=17,opaque=x -add-fd set=1,fd=18 "
      "-chardev file,id=c,path=/dev/fdset/0,append=on,logfile=/dev/fdset/1,logappend=on "
      "-device isa-serial,chardev=c -netdev tap,fd=20,id=n "
      R"(-device {"driver":"virtio-net-device","netdev":"n"})");
  EXPECT_EQ(domain.serial.place.fd, 17);
  EXPECT_EQ(domain.serial.log, Place{.fd = 18});
  EXPECT_EQ(domain.tap, 20);
  EXPECT_THAT(domain.boot, ElementsAre());
}

TEST(QemuArguments, KeepOddTextsWhole) {
  const Invocation domain = parse_invocation(
      {"-append", "-device a=\"b c\",d", "-blockdev",
       R"({"driver":"file","filename":"/my disk,ro","node-name":"a"})", "-blockdev",
       "file,filename=/b,,c,node-name=b,read-only=on", "-blockdev", "raw,file=b,node-name=c",
       "-device", "virtio-blk-device,drive=a", "-device", "virtio-blk-device,drive=c"});
  EXPECT_THAT(domain.boot,
              ElementsAre("--append", "-device a=\"b c\",d", "--disk", "/my disk,ro,rw,format=raw",
                          "--disk", "/b,c,ro,format=raw"));
}

TEST(QemuArguments, LetOptionsOfBootThroughLast) {
  const Invocation domain =
      parse_line("--host native --overlay -accel tcg --qmp /a --qmp=/b -no-reboot --fault-rate 2");
  EXPECT_THAT(domain.boot, ElementsAre("--host", "nested", "--no-reboot", "--host", "native",
                                       "--overlay", "--fault-rate", "2"));
  EXPECT_THAT(domain.monitors, ElementsAre(Place{.path = "/a"}, Place{.path = "/b"}));
}

TEST(QemuArguments, AreRefusedByName) {
  const std::initializer_list<std::pair<const char*, const char*>> refusals{
      {"-vnc 127.0.0.1:0", "-vnc 127.0.0.1:0 is not supported"},
      {"-bios /x -S", "-bios /x is not supported"},
      {"-machine q35", "-machine q35 is not supported: the machine is microvm"},
      {"-machine microvm,smm=on", "-machine smm=on is not supported"},
      {"-accel xen", "-accel xen"},
      {"-cpu Skylake-Server", "Skylake-Server"},
      {"-cpu host,avx512f=on", "avx512f=on"},
      {"-smp 2,maxcpus=4", "maxcpus=4"},
      {"-m size=1024k,slots=2", "slots=2"},
      {"-rtc base=localtime", "base=localtime"},
      {"-overcommit mem-lock=on", "mem-lock=on"},
      {"-incoming tcp:127.0.0.1:4444", "tcp:127.0.0.1:4444"},
      {"-daemonize", "only with -machine none"},
      {"-device virtio-balloon-device,id=b", "-device virtio-balloon-device is not supported"},
      {"-device virtio-blk-device,drive=format,iothread=t", "iothread=t"},
      {"-device virtio-blk-device,drive=format,write-cache=off", "write-cache=off"},
      {"-device virtio-blk-device,drive=other", "no earlier -blockdev defines 'other'"},
      {"-device virtio-net-device,netdev=hostnet0", "virtio-net-device a second time"},
      {"-device isa-serial,chardev=charserial0", "isa-serial a second time"},
      {R"(-blockdev {"driver":"vmdk","file":"storage"})", "-blockdev vmdk"},
      {R"(-blockdev {"driver":"raw","file":"storage","cache":{"direct":true}})", "cache.direct=on"},
      {R"(-blockdev {"driver":"raw","file":"storage","node-name":"n","offset":512})", "offset=512"},
      {R"(-blockdev {"driver":)", "is not valid JSON"},
      {"-netdev tap,fd=20,id=n,vhost=on,vhostfd=21", "vhost=on is not supported: add <driver"},
      {"-netdev tap,fd=x,id=n", "fd=x is not a descriptor"},
      {"-netdev socket,id=n", "-netdev socket"},
      {"-chardev socket,id=c,host=127.0.0.1,port=1,server=on", "host=127.0.0.1"},
      {"-chardev socket,id=c,path=/s", "server=off"},
      {"-chardev spicevmc,id=c", "spicevmc"},
      {"-chardev pty", "-chardev needs id="},
      {"-mon charmonitor", "mode=readline"},
      {"-object memory-backend-file,id=m", "memory-backend-file"},
      {"-audiodev pa,id=a", "driver=pa"},
      {"-kernel", "-kernel needs a value"}};
  for (const auto& refusal : refusals) {
    EXPECT_THAT([&] { parse_line(std::string{kExample} + refusal.first); },
                ThrowsMessage<Error>(HasSubstr(refusal.second)));
  }
}

TEST(QemuArguments, AreToldFromOurOwn) {
  EXPECT_TRUE(is_for_qemu({"-name", "x"}));
  EXPECT_TRUE(is_for_qemu({"-S"}));
  for (const char* first : {"boot", "-h", "--version"}) EXPECT_FALSE(is_for_qemu({first, "-S"}));
  EXPECT_FALSE(is_for_qemu({}));
}

}  // namespace
}  // namespace twinvm::libvirt
