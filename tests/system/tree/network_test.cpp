// Sockets with one end outside the guest. The test itself is that end.

#include <arpa/inet.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/un.h>

#include <random>

#include "support/loopback.h"
#include "support/seed.h"
#include "system/durable/script.h"
#include "system/tree/settings.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

void send_text(const Fd& to, std::string_view text) {
  write_all(to.get(), bytes_of_text(text), "a socket");
}

std::string receive_all(const Fd& from, std::size_t size) {
  std::string all;
  for (std::string piece; all.size() < size && !(piece = receive(from)).empty();) all += piece;
  return all;
}

Command python(const std::string& script) {
  return {.arguments = {"/usr/bin/python3", "-uc", "import os, socket, sys\n" + script}};
}

using Peers = InEachSetting;
IN_EACH_SETTING(Peers);

TEST_P(Peers, LoseNothingOverManyConnections) {
  const std::uint16_t port = free_port();
  Running& server = run_.start(
      {{"socat", "-d", "-d", fmt::format("TCP-LISTEN:{},bind=127.0.0.1,fork", port), "EXEC:cat"}},
      options("socat"));
  ASSERT_TRUE(server.await_error("listening"));
  std::mt19937_64 random{seed()};
  for (int connection = 0; connection < 8; ++connection) {
    const Fd socket = connect_loopback(port);
    for (int round = 0; round < 10; ++round) {
      const std::string text = wordy_text(1 + random() % 50'000, random());
      send_text(socket, text);
      ASSERT_TRUE(receive_all(socket, text.size()) == text);
    }
    ::shutdown(socket.get(), SHUT_WR);
    EXPECT_EQ(receive(socket), "");
  }
  server.signal(SIGTERM);
  server.wait();
  check_report("socat");
}

TEST_P(Peers, AreReachedByAClientOverTcpAndUdp) {
  const Fd listener = bind_loopback(SOCK_STREAM);
  const Fd packets = bind_loopback(SOCK_DGRAM);
  Running& client =
      run_.start(python(fmt::format(R"(
try: socket.create_connection(('127.0.0.1', {}), 5)
except OSError as error: print(error.strerror)
udp = socket.socket(type=socket.SOCK_DGRAM)
for i in range(100): udp.sendto(b'%d' % i, ('127.0.0.1', {}))
tcp = socket.create_connection(('localhost', {}), 60)
tcp.sendall(b'x' * 9000000)
print(tcp.recv(9), udp.recv(9)))",
                                    free_port(), port_of(packets), port_of(listener))),
                 options("python3"));
  sockaddr_in sender{};
  for (int i = 0; i < 100; ++i) {
    std::array<char, 8> packet{};
    socklen_t size = sizeof sender;
    pollfd entry{.fd = packets.get(), .events = POLLIN};
    ASSERT_EQ(::poll(&entry, 1, 60'000), 1);
    ::recvfrom(packets.get(), packet.data(), packet.size() - 1, 0,
               reinterpret_cast<sockaddr*>(&sender), &size);
    ASSERT_EQ(packet.data(), std::to_string(i));
  }
  ::sendto(packets.get(), "udp", 3, 0, reinterpret_cast<sockaddr*>(&sender), sizeof sender);
  const Fd connection{::accept(listener.get(), nullptr, nullptr)};
  EXPECT_EQ(receive_all(connection, 9'000'000).size(), 9'000'000);
  send_text(connection, "tcp");
  EXPECT_EQ(client.wait().out, "Connection refused\nb'tcp' b'udp'\n");
  EXPECT_EQ(receive(connection), "");
  check_report("python3");
}

TEST_P(Peers, PassDescriptorsAndCredentialsOverALocalSocket) {
  Running& server = run_.start(python(R"(
listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
listener.bind('socket'); listener.listen(); print('ready')
peer = listener.accept()[0]
given = socket.recv_fds(peer, 9, 1)[1][0]
with open('answer', 'wb') as file: file.write(os.read(given, 9) + peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
socket.send_fds(peer, [b'.'], [os.open('answer', os.O_RDONLY)]))"),
                               options("python3"));
  ASSERT_TRUE(server.await("ready"));
  Command client = python(R"(
peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
peer.connect('socket'); socket.send_fds(peer, [b'.'], [0])
print(os.read(socket.recv_fds(peer, 9, 1)[1][0], 99) == b'input' + os.getpid().to_bytes(4, 'little')))");
  client.input = "input";
  client.directory = run_.scratch().path();
  EXPECT_EQ(run(client), (Outcome{0, "True\n", ""}));
  EXPECT_EQ(server.wait().status, 0);
  check_report("python3");
}

TEST(PeersUnderAnOverlay, AreOutOfReach) {
  const Fd listener = bind_loopback(SOCK_STREAM);
  const Fd packets = bind_loopback(SOCK_DGRAM);
  const Outcome outcome = run(under_exec(python(fmt::format(R"(
socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))
socket.create_connection(('127.0.0.1', {})))",
                                                            port_of(packets), port_of(listener))),
                                         {"--overlay"}));
  EXPECT_THAT(outcome.err, HasSubstr("Connection refused"));
  std::array entries{pollfd{.fd = listener.get(), .events = POLLIN},
                     pollfd{.fd = packets.get(), .events = POLLIN}};
  EXPECT_EQ(::poll(entries.data(), entries.size(), 0), 0);
}

using ResumingSockets = ScriptTest;

TEST_F(ResumingSockets, KeepsThoseInsideAndResetsTheOthers) {
  const std::uint16_t port = free_port();
  Running guest{script(fmt::format(R"(use IO::Socket::INET; use IO::Socket::UNIX;
      $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1:{0}', Listen => 5) or die;
      $local = IO::Socket::UNIX->new(Local => 'socket', Listen => 5) or die;
      if (!fork) {{ $to = IO::Socket::INET->new('127.0.0.1:{0}'); print $to "early\n"; print $to uc <$to>; exit }}
      $inside = $listener->accept; print "listening\n"; $outside = $listener->accept; stop;
      print $inside "late\n"; print <$inside>;
      print defined sysread($outside, $_, 9) ? "open\n" : "$!\n";
      IO::Socket::UNIX->new('socket') or die; $local->accept; print "waiting\n";
      print {{$listener->accept}} "again")",
                                   port))};
  ASSERT_TRUE(guest.await("listening"));
  const Fd before = connect_loopback(port);
  suspend(guest);

  {
    Running other{
        {.arguments = {"socat", "-d", "-d",
                       fmt::format("TCP-LISTEN:{},bind=127.0.0.1,reuseaddr", port), "-"}}};
    if (other.await_error("listening"))
      expect_refusal(go_on(), fmt::format("the guest needs port {} of 127.0.0.1", port));
  }
  Running resumed{resume()};
  resumed.send("\n");
  ASSERT_TRUE(resumed.await("waiting")) << resumed.err();
  EXPECT_EQ(receive(connect_loopback(port)), "again");
  EXPECT_EQ(resumed.wait().out, "early\nLATE\nConnection reset by peer\nwaiting\n");
}

}  // namespace
}  // namespace twinvm::test
