// Debian's servers, each driven from outside by its own client.

#include <csignal>

#include "support/eventually.h"
#include "support/loopback.h"
#include "system/tree/settings.h"

namespace twinvm::test {
namespace {

class LongServers : public InEachSetting {
 protected:
  /// Their workers may be another user.
  LongServers() { std::filesystem::permissions(scratch_.path(), std::filesystem::perms::all); }

  /// A script in the server's directory, which has its port in $PORT.
  Command script(const std::string& text) const {
    Command command =
        bash("set -eo pipefail; PATH=$PATH:/usr/sbin:$(echo /usr/lib/postgresql/*/bin); " + text);
    command.directory = scratch_.path();
    command.environment = {{"PORT", port_},
                           {"PGHOST", "127.0.0.1"},
                           {"PGPORT", port_},
                           {"PGUSER", "owner"},
                           {"PGDATABASE", "postgres"}};
    return command;
  }

  std::string output_of(const std::string& text) const {
    const Outcome outcome = run(script(text));
    EXPECT_EQ(outcome.status, 0) << text << '\n' << outcome;
    return outcome.out;
  }

  Running& start(const std::string& server, const std::string& victim, const std::string& probe) {
    Running& running = run_.start(script(server + " >log 2>&1"), options(victim));
    EXPECT_TRUE(eventually([&] { return run(script(probe)).status == 0; }, 2min, 100ms))
        << scratch_.read("log");
    return running;
  }

  void expect_end(Running& server, const std::string& victim) const {
    const Outcome outcome = server.wait();
    EXPECT_EQ(outcome.status, 0) << outcome << scratch_.read("log");
    check_report(victim);
  }

  std::string port_ = std::to_string(free_port());
};
IN_EACH_SETTING(LongServers);

TEST_P(LongServers, RedisKeepsEveryAcknowledgedWrite) {
  const std::string redis = "exec redis-server --port $PORT --bind 127.0.0.1 --appendonly yes";
  Running& server = start(redis, "redis-server", "redis-cli -p $PORT ping");
  output_of(
      R"(redis-benchmark -p $PORT -q -t incr,lpush -n 10000 -c 20 & redis-cli -p $PORT bgrewriteaof
      seq 5000 | sed 's/.*/SET key& value&/' | redis-cli -p $PORT; wait $!; redis-cli -p $PORT shutdown)");
  expect_end(server, "redis-server");

  const Running native{script(redis + " >log")};
  ASSERT_TRUE(eventually([&] { return run(script("redis-cli -p $PORT ping")).out == "PONG\n"; }));
  EXPECT_EQ(
      output_of("redis-cli -p $PORT get counter:__rand_int__; redis-cli -p $PORT llen mylist"),
      "10000\n10000\n");
  EXPECT_EQ(output_of("seq 5000 | sed 's/^/GET key/' | redis-cli -p $PORT | md5sum"),
            output_of("seq -f value%g 5000 | md5sum"));
}

TEST_P(LongServers, NginxServesAndStoresFilesAsADaemon) {
  scratch_.write(
      "nginx.conf",
      "worker_processes 2; pid pid; error_log log; events {} http { sendfile on; access_log access;"
      "client_body_temp_path t; fastcgi_temp_path t; proxy_temp_path t; scgi_temp_path t; "
      "uwsgi_temp_path t; client_max_body_size 0;"
      "server { listen 127.0.0.1:" +
          port_ + "; root .; dav_methods PUT; dav_access all:r; } }");
  scratch_.write("large", wordy_text(3 * kMiB, 1));
  const std::string curl = "curl -sf --noproxy '*' http://127.0.0.1:$PORT/";
  Running& server = start("nginx -p $PWD -e log -c nginx.conf", "nginx", curl + "large");
  EXPECT_THAT(output_of("ab -q -n 3000 -c 10 http://127.0.0.1:$PORT/nginx.conf"),
              testing::HasSubstr("Failed requests:        0\n"));
  output_of("for i in $(seq 10); do " + curl + "put$i -T large; " + curl +
            "put$i | cmp - large; done; nginx -p $PWD -e log -c nginx.conf -s quit");
  expect_end(server, "nginx");
  EXPECT_EQ(output_of("for file in put*; do cmp $file large; done; grep -c nginx.conf access"),
            "3000\n");
}

TEST_P(LongServers, PostgresBalancesAddUp) {
  const std::string as_user =
      ::geteuid() == 0 ? R"(perl -MPOSIX -e 'setgid 65534; setuid 65534; exec @ARGV' )" : "";
  const std::string postgres = "exec " + as_user + "postgres -D data -k $PWD";
  Running& server =
      start(as_user + "initdb -N -U owner data >log; " + postgres, "postgres", "pg_isready");
  output_of("pgbench -i -q 2>&1; PGHOST=$PWD pgbench -c 4 -t 250");
  output_of("kill -INT $(head -1 data/postmaster.pid)");
  server.wait();
  check_report("postgres");

  output_of(as_user + "pg_ctl -w -D data -l native.log -o \"-k $PWD\" start");
  EXPECT_EQ(
      output_of(
          R"(psql -Atc "SELECT count(*), sum(delta) = ALL (SELECT sum(abalance) FROM pgbench_accounts UNION ALL
      SELECT sum(tbalance) FROM pgbench_tellers UNION ALL SELECT sum(bbalance) FROM pgbench_branches) FROM pgbench_history")"),
      "1000|t\n");
  output_of(as_user + "pg_ctl -w -D data stop");
}

}  // namespace
}  // namespace twinvm::test
