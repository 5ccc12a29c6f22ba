// A small internet of network namespaces, with no route out: a node, a world at the other end of
// its only link, and sandboxes.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "base/files.h"
#include "base/mount.h"
#include "base/process.h"
#include "launcher/network/network.h"

namespace dsec {

// As the sandbox's init is to its server.
class Namespace {
 public:
  Namespace();

  // Runs `action` on a thread inside.
  void Enter(const std::function<void()>& action) const;
  // Lines for `ip -batch`.
  void Ip(const std::string& commands) const;

  // `type` is SOCK_STREAM or SOCK_DGRAM. TCP sockets listen.
  Fd Bind(int type, const std::string& address, uint16_t port) const;
  // Returns an empty Fd if it is refused, and throws if it gets no answer.
  Fd Connect(const std::string& address, uint16_t port) const;

  pid_t pid() const { return holder_.pid(); }

 private:
  Process holder_;
};

class TestSandbox : public Namespace {
 public:
  TestSandbox();
  TestSandbox(const TestSandbox&) = delete;
  TestSandbox& operator=(const TestSandbox&) = delete;
  ~TestSandbox();

  NetworkPlace place() const {
    return {process_.get(), pid(), cgroup_, directory_.path() / "network"};
  }
  bool Reaches(const std::string& address, uint16_t port) const { return !!Connect(address, port); }
  // A socket on the node under the same filter as slirp's, for what slirp would not do by itself.
  Fd FilteredSocket(int family, int type, int protocol = 0) const;
  void KillSlirp() const;

 private:
  TemporaryDirectory directory_;
  Fd process_;
  Path cgroup_;
};

// The test's own process is the node.
class NetworkTest : public testing::Test {
 protected:
  static constexpr const char* kNode = "203.0.113.1";
  static constexpr const char* kNode6 = "2001:db8:1::1";
  static constexpr const char* kPublic = "198.51.100.7";
  static constexpr const char* kOtherPublic = "198.51.100.8";
  static constexpr const char* kPublic6 = "2001:db8:2::7";
  static constexpr const char* kPrivate = "10.0.0.5";
  static constexpr const char* kResolver = "10.0.0.53";
  // The world has these too.
  static constexpr const char* kNotPublic[] = {kPrivate,     "172.31.0.5",     "192.168.0.5",
                                               "100.64.0.5", "169.254.77.7",   "198.18.0.5",
                                               "fd00:77::5", "64:ff9b::a00:5", "2002:a00:5::1"};

  void SetUp() override;

  static void Ip(const std::string& commands);
  static Fd BindOnNode(int type, const std::string& address, uint16_t port);
  // Replaces a file in the node's /etc.
  void SetFile(const std::string& name, const std::string& text);
  // Each time with new Networks, as after a restart of the server.
  NameFiles Apply(const TestSandbox& sandbox, const NetworkPolicy& policy) const;

  TemporaryDirectory etc_;
  std::vector<Mount> mounts_;
  std::unique_ptr<Namespace> world_;
  NetworkServices services_;
};

struct Received {
  std::string text;  // For an error, its name, such as ECONNRESET.
  std::string address;
  uint16_t port = 0;
};

// These return 0 or an errno.
int ConnectSocket(const Fd& socket, const std::string& address, uint16_t port);
int SendTo(const Fd& socket, const std::string& address, uint16_t port, const std::string& text);

Fd Accept(const Fd& listener);
Received Receive(const Fd& socket);
bool HasInput(const Fd& socket);

}  // namespace dsec
