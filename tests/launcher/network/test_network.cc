#include "tests/launcher/network/test_network.h"

#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>

#include <csignal>
#include <cstring>
#include <future>
#include <thread>

#include "base/cleanup.h"
#include "base/text.h"
#include "tests/support/skip.h"

namespace dsec {
namespace {

constexpr timeval kPatience{.tv_sec = 30};

struct Endpoint {
  Endpoint(const std::string& address, uint16_t port) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST};
    addrinfo* found = nullptr;
    if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
      Fail("{} is no address", address);
    }
    std::memcpy(&storage, found->ai_addr, size = found->ai_addrlen);
    freeaddrinfo(found);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = 0;
};

Fd MakeSocket(int family, int type, int protocol = 0) {
  Fd made(Check(socket(family, type | SOCK_CLOEXEC, protocol), "socket"));
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    Check(setsockopt(made.get(), SOL_SOCKET, option, &kPatience, sizeof kPatience), "setsockopt");
  }
  return made;
}

Fd BindHere(int type, const std::string& address, uint16_t port) {
  const Endpoint where(address, port);
  Fd bound = MakeSocket(where.storage.ss_family, type);
  Check(bind(bound.get(), where.get(), where.size), "bind {}", address);
  if (type == SOCK_STREAM) Check(listen(bound.get(), SOMAXCONN), "listen");
  return bound;
}

void RunIp(const std::string& commands) {
  const CommandResult result = RunCommand({"ip", "-batch", "-"}, {}, commands + "\n");
  if (result.status != 0) Fail("ip: {}", result.err);
}

Path OwnCgroup() {
  const std::string text = "\n" + ReadFile("/proc/self/cgroup");
  const std::string top =
      exists(Path("/sys/fs/cgroup/unified")) ? "/sys/fs/cgroup/unified" : "/sys/fs/cgroup";
  return top + std::string(Split(std::string_view(text).substr(text.find("\n0::") + 4), '\n')[0]);
}

}  // namespace

Namespace::Namespace() {
  Pipe ready = MakePipe();
  holder_ = Process::Spawn({"unshare", "--user", "--net", "sh", "-c", "exec sleep 600 >&-"},
                           {.descriptors = {{1, ready.write_end.get()}}});
  ready.write_end.Reset();
  ReadToEnd(ready.read_end.get(), "a pipe");
  for (const char* map : {"uid_map", "gid_map"}) {
    WriteFile(fmt::format("/proc/{}/{}", pid(), map), "0 1073741824 65536\n");
  }
  Ip("link set lo up");
}

void Namespace::Enter(const std::function<void()>& action) const {
  std::async(std::launch::async, [&] {
    Check(setns(Open(fmt::format("/proc/{}/ns/net", pid()), O_RDONLY).get(), CLONE_NEWNET),
          "setns");
    action();
  }).get();
}

void Namespace::Ip(const std::string& commands) const {
  Enter([&] { RunIp(commands); });
}

Fd Namespace::Bind(int type, const std::string& address, uint16_t port) const {
  Fd bound;
  Enter([&] { bound = BindHere(type, address, port); });
  return bound;
}

Fd Namespace::Connect(const std::string& address, uint16_t port) const {
  Fd connection;
  Enter([&] { connection = MakeSocket(Endpoint(address, port).storage.ss_family, SOCK_STREAM); });
  const int error = ConnectSocket(connection, address, port);
  if (error == ECONNREFUSED || error == ENETUNREACH) return {};
  if (error != 0) throw SystemError(error, "connect to " + address);
  return connection;
}

TestSandbox::TestSandbox()
    : process_(OpenPidFd(pid())), cgroup_(OwnCgroup() / ("dsec-test-" + RandomHex(8))) {
  MakeDirectories(cgroup_);
}

TestSandbox::~TestSandbox() {
  BestEffort([this] { KillSlirp(); });
  rmdir(cgroup_.c_str());
}

void TestSandbox::KillSlirp() const {
  const std::string members = ReadFile(cgroup_ / "cgroup.procs");
  if (!members.empty()) kill(std::stoi(members), SIGKILL);
  while (ReadFile(cgroup_ / "cgroup.events").starts_with("populated 1")) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

Fd TestSandbox::FilteredSocket(int family, int type, int protocol) const {
  const Cleanup come_back([home = OwnCgroup()] { WriteFile(home / "cgroup.procs", "0"); });
  WriteFile(cgroup_ / "cgroup.procs", "0");
  return MakeSocket(family, type, protocol);
}

void NetworkTest::SetUp() {
  SKIP_UNLESS_ROOT();
  SKIP_UNLESS_PROGRAM("slirp4netns");
  SKIP_UNLESS_PROGRAM("ip");
  std::signal(SIGPIPE, SIG_IGN);  // As the server does.
  Check(unshare(CLONE_NEWNET), "cannot leave the machine's network");
  EnterPrivateMountNamespace();
  SetFile("resolv.conf", fmt::format("nameserver {}\n", kResolver));
  SetFile("hosts", "127.0.0.1 localhost\n");
  world_ = std::make_unique<Namespace>();
  // Link-local addresses are set by hand, since the kernel's own are unusable for a second or two.
  Ip(fmt::format(R"(link set lo up
      link add uplink type veth peer name downlink netns {}
      link set uplink up
      address add {}/24 dev uplink
      address add {}/64 dev uplink nodad
      address add fe80::1/64 dev uplink nodad
      route add default via 203.0.113.2
      route add default via 2001:db8:1::2)",
                 world_->pid(), kNode, kNode6));
  std::string commands = R"(link set downlink up
      address add 203.0.113.2/24 dev downlink
      address add 2001:db8:1::2/64 dev downlink nodad
      address add fe80::2/64 dev downlink nodad)";
  std::vector<std::string> addresses = {kPublic, kOtherPublic, kPublic6, kResolver};
  addresses.insert(addresses.end(), std::begin(kNotPublic), std::end(kNotPublic));
  for (const std::string& address : addresses) commands += "\naddress add " + address + " dev lo";
  world_->Ip(commands);
}

void NetworkTest::Ip(const std::string& commands) { RunIp(commands); }

Fd NetworkTest::BindOnNode(int type, const std::string& address, uint16_t port) {
  return BindHere(type, address, port);
}

void NetworkTest::SetFile(const std::string& name, const std::string& text) {
  const Path file = etc_.path() / name;
  const bool is_mounted = exists(file);
  WriteFile(file, text);
  if (!is_mounted) mounts_.emplace_back(file, "/etc/" + name, "", MS_BIND);
}

NameFiles NetworkTest::Apply(const TestSandbox& sandbox, const NetworkPolicy& policy) const {
  return Networks(services_).Apply(sandbox.place(), policy);
}

int ConnectSocket(const Fd& socket, const std::string& address, uint16_t port) {
  const Endpoint peer(address, port);
  return connect(socket.get(), peer.get(), peer.size) == 0 ? 0 : errno;
}

int SendTo(const Fd& socket, const std::string& address, uint16_t port, const std::string& text) {
  const Endpoint peer(address, port);
  return sendto(socket.get(), text.data(), text.size(), 0, peer.get(), peer.size) >= 0 ? 0 : errno;
}

Fd Accept(const Fd& listener) {
  return Fd(Check(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
}

Received Receive(const Fd& socket) {
  char text[512];
  sockaddr_storage storage{};
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  const ssize_t count = recvfrom(socket.get(), text, sizeof text, 0, peer, &size);
  if (count < 0) return {strerrorname_np(errno)};
  char address[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "0";
  getnameinfo(peer, size, address, sizeof address, port, sizeof port,
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {std::string(text, count), address, static_cast<uint16_t>(std::stoi(port))};
}

bool HasInput(const Fd& socket) {
  pollfd readable{socket.get(), POLLIN};
  return poll(&readable, 1, 0) > 0;
}

}  // namespace dsec
