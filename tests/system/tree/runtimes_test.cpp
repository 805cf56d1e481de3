// Language runtimes that start children and serve HTTP, and an MPI job.

#include <fmt/format.h>

#include "support/loopback.h"
#include "system/tree/settings.h"

namespace twinvm::test {
namespace {

using PythonTrees = InEachSetting;
IN_EACH_SETTING(PythonTrees);

TEST_P(PythonTrees, UseMultiprocessingAndSubprocess) {
  expect_native({{"/usr/bin/python3", scratch_.write("program.py", R"(
import multiprocessing, subprocess
def work(count): return sum(range(count))
if __name__ == '__main__':
    for way in 'fork', 'forkserver':
        with multiprocessing.get_context(way).Pool(3) as pool: print(pool.map(work, range(0, 900000, 50000)))
    print(subprocess.run('tr a-z A-Z; exit 3', shell=True, input=b'text', capture_output=True))
)")}},
                "python3");
}

/// Each program takes a port, says "ready", answers a request for /N with what `seq N` prints in a
/// child, and ends after /0.
class LongRuntimes : public InEachSetting {
 protected:
  void expect_to_serve(Arguments program, const std::string& victim) {
    const std::uint16_t port = free_port();
    program.push_back(std::to_string(port));
    Running& server = run_.start({.arguments = program, .timeout = 10min}, options(victim));
    ASSERT_TRUE(server.await("ready")) << server.err();
    const auto get = [&](int count) {
      return run({{"curl", "-s", "--noproxy", "*",
                   fmt::format("http://127.0.0.1:{}/{}", port, count)}})
          .out;
    };
    for (int count = 1; count < 40'000; count += 2'000) {
      ASSERT_TRUE(get(count) == run({{"seq", std::to_string(count)}}).out) << count;
    }
    get(0);
    EXPECT_EQ(server.wait().status, 0);
    if (victim == "java" && GetParam() == "reliable" &&
        count_events(run_.events(), {{"event", "rewrite"}, {"instruction", "cpuid"}}) > 0) {
      GTEST_SKIP() << "the answers were right, but divergences cannot be judged: this host does "
                      "not intercept the CPUIDs that the JVM generates";
    }
    check_report(victim);
  }

  void build(const std::string& script) const {
    const Outcome built =
        run({.arguments = {"sh", "-c", script}, .directory = scratch_.path(), .timeout = 10min});
    ASSERT_EQ(built.status, 0) << built;
  }
};
IN_EACH_SETTING(LongRuntimes);

TEST_P(LongRuntimes, Go) {
  scratch_.write("serve.go", R"(package main
import ("fmt"; "net"; "net/http"; "os"; "os/exec")
func main() {
  listener, _ := net.Listen("tcp", "127.0.0.1:" + os.Args[1])
  fmt.Println("ready")
  http.Serve(listener, http.HandlerFunc(func(to http.ResponseWriter, request *http.Request) {
    if request.URL.Path == "/0" { os.Exit(0) }
    text, _ := exec.Command("seq", request.URL.Path[1:]).Output()
    to.Write(text)
  }))
})");
  build("GOCACHE=$PWD/cache go build serve.go");
  expect_to_serve({scratch_ / "serve"}, "serve");
}

TEST_P(LongRuntimes, Node) {
  expect_to_serve({"node", "-e", R"(require('http').createServer((request, to) => {
    if (request.url == '/0') process.exit(0);
    require('child_process').spawn('seq', [request.url.slice(1)]).stdout.pipe(to);
  }).listen(process.argv[1], '127.0.0.1', () => console.log('ready')))"},
                  "node");
}

TEST_P(LongRuntimes, Java) {
  scratch_.write("Serve.java", R"(class Serve {
  public static void main(String[] arguments) throws Exception {
    var address = new java.net.InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
    var server = com.sun.net.httpserver.HttpServer.create(address, 0);
    server.createContext("/", exchange -> {
      String count = exchange.getRequestURI().getPath().substring(1);
      if (count.equals("0")) System.exit(0);
      exchange.sendResponseHeaders(200, 0);
      new ProcessBuilder("seq", count).start().getInputStream().transferTo(exchange.getResponseBody());
      exchange.close();
    });
    server.start();
    System.out.println("ready");
  }
})");
  build("javac Serve.java");
  expect_to_serve({"java", "-cp", scratch_.path(), "Serve"}, "java");
}

/// Heat spreads along a rod, of which each rank has a quarter.
TEST_P(LongRuntimes, Mpi) {
  scratch_.write("heat.c", R"(#include <mpi.h>
#include <stdio.h>
enum { N = 20000 };
static double rod[2][N + 2];
int main(void) {
  int rank, size;
  MPI_Init(0, 0), MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int i = 1; i <= N; ++i) rod[0][i] = (i * (rank + 3)) % 17;
  for (int step = 0; step < 300; ++step) {
    double *now = rod[step % 2], *next = rod[1 - step % 2], own = 0, all;
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Sendrecv(now + 1, 1, MPI_DOUBLE, left, 0, now + N + 1, 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(now + N, 1, MPI_DOUBLE, right, 1, now, 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 1; i <= N; ++i) next[i] = (now[i - 1] + now[i] + now[i + 1]) / 3, own += next[i] * next[i];
    MPI_Allreduce(&own, &all, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (step % 50 == 0) MPI_Bcast(next + 1, N / 2, MPI_DOUBLE, step / 50 % size, MPI_COMM_WORLD);
    if (rank == 0 && step % 30 == 0) printf("%a\n", all);
  }
  return MPI_Finalize();
})");
  build("mpicc -O2 heat.c -o heat");
  expect_native({.arguments = {"mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4",
                               scratch_ / "heat"},
                 .timeout = 10min},
                "heat");
}

}  // namespace
}  // namespace twinvm::test
