#include "builder/dockerfile/build_network.h"

#include <arpa/inet.h>
#include <net/route.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <csignal>
#include <future>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/text.h"

namespace dsec {
namespace {

// This range is reserved for use within one host, so it hides no address that a step could want.
constexpr const char* kSubnet = "192.0.0.0/24";
// slirp4netns passes queries for this address on to the machine's resolver, wherever that is.
constexpr const char* kResolver = "192.0.0.3";
// Java, Erlang and others look up their own host, which Buildah's random names do not allow.
constexpr std::string_view kHostName = "dsec-build";

// Metadata services hand out the machine's credentials, which can write to the store. Most are
// link-local, and the other two are Azure's and Aliyun's.
constexpr std::pair<const char*, const char*> kClosedRanges[] = {
    {"169.254.0.0", "255.255.0.0"},
    {"168.63.129.16", "255.255.255.255"},
    {"100.100.100.200", "255.255.255.255"}};

sockaddr SocketAddress(const char* text) {
  return std::bit_cast<sockaddr>(sockaddr_in{.sin_family = AF_INET, .sin_addr = {inet_addr(text)}});
}

// Moves the calling thread to a new network namespace, and returns that.
Fd EnterNewNetwork() {
  Check(unshare(CLONE_NEWNET), "cannot make a network namespace");
  const Fd handle(Check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot make a socket"));
  for (const auto& [first, mask] : kClosedRanges) {
    rtentry route{.rt_dst = SocketAddress(first),
                  .rt_genmask = SocketAddress(mask),
                  .rt_flags = RTF_UP | RTF_REJECT};
    Check(ioctl(handle.get(), SIOCADDRT, &route), "cannot close the route to {}", first);
  }
  return Open("/proc/thread-self/ns/net", O_RDONLY);
}

// A network namespace, and the slirp4netns that turns its packets into calls on our own sockets.
class PrivateNetwork {
 public:
  PrivateNetwork() : namespace_(std::async(std::launch::async, EnterNewNetwork).get()) {
    const std::optional<Path> program = FindOnPath("slirp4netns");
    if (!program) Fail("the package slirp4netns is not installed");
    const Fd null = Open("/dev/null", O_RDWR);
    Pipe errors = MakePipe();
    Pipe ready = MakePipe();
    slirp_ =
        Process::Spawn({*program, "--configure", "--mtu=65520", "--disable-host-loopback",
                        fmt::format("--cidr={}", kSubnet), "--enable-sandbox", "--enable-seccomp",
                        "--ready-fd=3", "--exit-fd=4", "--netns-type=path", path(), "eth0"},
                       {.descriptors = {{0, null.get()},
                                        {1, null.get()},
                                        {2, errors.write_end.get()},
                                        {3, ready.write_end.get()},
                                        {4, lifeline_.read_end.get()}},
                        .new_session = true});
    errors.write_end.Reset();
    ready.write_end.Reset();
    if (char byte[1]; ReadUpTo(ready.read_end.get(), byte, "a pipe") == 0)
      Fail("slirp4netns ended: {}", Trim(ReadToEnd(errors.read_end.get(), "a pipe")));
  }

  // Moves this thread into the network, with a resolver that can be reached from there.
  void Enter() const {
    constexpr const char* kResolvers = "/etc/resolv.conf";
    Check(setns(namespace_.get(), CLONE_NEWNET), "cannot enter it");
    const std::optional<std::string> outside = ReadFileIfExists(kResolvers);
    if (!outside) return;
    std::string inside = fmt::format("nameserver {}\n", kResolver);
    for (const std::string_view line : Split(*outside, '\n')) {
      if (!line.starts_with("nameserver")) inside += fmt::format("{}\n", line);
    }
    const TemporaryDirectory scratch;
    const Path file = scratch.path() / "resolv.conf";
    WriteFile(file, inside);
    Check(mount(file.c_str(), kResolvers, nullptr, MS_BIND, nullptr), "cannot set its resolver");
  }

  // Other processes can open this.
  std::string path() const { return fmt::format("/proc/{}/fd/{}", getpid(), namespace_.get()); }
  pid_t slirp() const { return slirp_.pid(); }

 private:
  const Fd namespace_;
  const Pipe lifeline_ = MakePipe();  // Ends slirp4netns even if we are killed.
  Process slirp_;
};

// Buildah leaves a step running if it is stopped just as that step starts. Such a step becomes our
// child, and the result kills it.
Cleanup AdoptOrphans() {
  Check(prctl(PR_SET_CHILD_SUBREAPER, 1), "cannot adopt processes");
  return Cleanup([] {
    for (std::string children; !(children = ReadFile("/proc/thread-self/children")).empty();)
      const Process killed(std::stoi(children));
  });
}

}  // namespace

int BuildInPrivateNetwork(std::vector<std::string> command, bool only_steps) {
  if (command.empty()) Fail(ErrorKind::kUsage, "the command is missing");
  const Cleanup kill_orphans = AdoptOrphans();
  std::optional<PrivateNetwork> network;
  try {
    // This comes first. slirp4netns's sandbox unmounts everything that it sees, and with shared
    // mounts, as under systemd, that would reach the whole machine.
    Check(unshare(CLONE_NEWNS), "cannot make a mount namespace");
    Check(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "cannot keep mounts apart");
    network.emplace();
    if (!only_steps) network->Enter();
    Check(unshare(CLONE_NEWUTS), "cannot make a namespace for the host's name");
    Check(sethostname(kHostName.data(), kHostName.size()), "cannot set the host's name");
  } catch (const Error& error) {
    throw error.Within("cannot make a private network, which --network host or none does not need");
  }
  // A raw socket would not obey the routes.
  command.insert(
      command.end() - 1,
      {"--network=" + network->path(), fmt::format("--dns={}", kResolver), "--cap-drop=NET_RAW",
       "--uts=host", fmt::format("--add-host={}:127.0.0.1", kHostName)});
  const Fd stop = CatchSignals({SIGINT, SIGTERM});
  Process buildah = Process::Spawn(command);
  const Fd built = OpenPidFd(buildah.pid());
  const Fd lost = OpenPidFd(network->slirp());
  // `buildah unshare` passes no signal on, but our output breaks when the importer gives up.
  std::array<pollfd, 4> events{
      {{built.get(), POLLIN}, {stop.get(), POLLIN}, {STDOUT_FILENO, 0}, {lost.get(), POLLIN}}};
  Check(poll(events.data(), events.size(), -1), "cannot wait for Buildah");
  buildah.Signal(SIGTERM);
  const int status = buildah.Wait();
  // A step may hide a failed download, so such a build must not count.
  if (events.back().revents != 0) Fail("slirp4netns, which gives the build its network, has ended");
  return status;
}

}  // namespace dsec
