#include "tests/fs/mount_fixture.h"

#include <poll.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec {

Path MountTest::MakeTree(const Files& files) {
  Path tree = node_.scratch() / fmt::format("tree{}", trees_++);
  MakeDirectories(tree);
  for (const auto& [name, bytes] : files) {
    MakeDirectories((tree / name).parent_path());
    WriteFile(tree / name, bytes, 0755);
  }
  return tree;
}

std::string MountTest::Build(const std::string& layer, const Files& files, const Words& flags) {
  Words command = {"mkdsec-layer", "build", "--store", node_.store(), layer, MakeTree(files)};
  command.insert(command.end(), flags.begin(), flags.end());
  return std::string(Trim(node_.MustRun(command)));
}

CommandResult MountTest::TryMount(const std::string& environment, const std::string& options) {
  const Path directory = mounts_.emplace_back(MakeTree()).target();
  return node_.Run({"mount.dsec", environment, directory, "-o", "defaults," + options});
}

Path MountTest::MountNew(const std::string& environment, const std::string& options) {
  const CommandResult result = TryMount(environment, options);
  if (result.status != 0) Fail("{}", result.err);
  return last_mount();
}

void MountTest::ExpectToRead(const std::string& environment, const Files& files) {
  const Path directory = MountNew(environment);
  EXPECT_TRUE(Holds(directory, files)) << environment;
  Unmount(directory);
}

void MountTest::MakeCold() {
  node_.MustRun({"dsecfsd", "stop"});
  RemoveTree(node_.root());
  const std::scoped_lock lock(mutex_);
  requests_.clear();
}

uint64_t MountTest::Status(const std::string& name) {
  return nlohmann::json::parse(node_.MustRun({"dsecfsd", "status", "--json"})).at(name);
}

Words MountTest::OfEachLayer(const std::string& property) {
  const auto status = nlohmann::json::parse(node_.MustRun({"dsecfsd", "status", "--json"}));
  Words values;
  for (const auto& layer : status.at("layers")) {
    const auto& value = layer.at(property);
    values.push_back(value.is_string() ? value.get<std::string>() : value.dump());
  }
  return values;
}

void MountTest::KillAndAwait(uint64_t pid) {
  const Fd process = OpenPidFd(static_cast<pid_t>(pid));
  Check(kill(static_cast<pid_t>(pid), SIGKILL), "cannot kill process {}", pid);
  pollfd ended{process.get(), POLLIN, 0};
  if (poll(&ended, 1, 30'000) != 1) Fail("process {} does not die", pid);
}

void MountTest::Serve(Duration latency) {
  const auto keep = [this](const ServedRequest& request) {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
  };
  MakeDirectories(node_.store());
  server_.emplace(node_.store(), ShapedStore::Options{{"test", latency}, port_, keep});
  port_ = server_->port();
  node_.SetVariable("DSEC_STORE", server_->url());
}

std::vector<ServedRequest> MountTest::Requests(std::string_view prefix) {
  const std::scoped_lock lock(mutex_);
  std::vector<ServedRequest> found = requests_;
  std::erase_if(found, [&](const auto& request) { return !request.path.starts_with(prefix); });
  return found;
}

uint64_t MountTest::BytesServed(std::string_view prefix) {
  uint64_t total = 0;
  for (const ServedRequest& request : Requests(prefix)) total += request.bytes;
  return total;
}

std::string FileName(size_t number) { return fmt::format("data/{:04}", number); }

Files RandomFiles(uint64_t seed, size_t count, size_t size) {
  Files files;
  for (size_t i = 0; i < count; ++i) files[FileName(i)] = RandomBytes(seed * 10'000 + i, size);
  return files;
}

Words AsNobody(Words command) {
  command.insert(command.begin(), {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"});
  return command;
}

testing::AssertionResult Holds(const Path& directory, const Files& files) {
  for (const auto& [name, bytes] : files) {
    try {
      if (ReadFile(directory / name) != bytes) Fail("{} has other bytes", name);
    } catch (const Error& error) {
      return testing::AssertionFailure() << error.what();
    }
  }
  return testing::AssertionSuccess();
}

int ErrorOfReading(const Path& file) {
  try {
    ReadFile(file);
    return 0;
  } catch (const Error& error) {
    return error.error_number();
  }
}

testing::AssertionResult Refuses(const CommandResult& result, int status, const Words& phrases) {
  const auto is_said = [&](const std::string& phrase) {
    return result.err.find(phrase) != std::string::npos;
  };
  return testing::AssertionResult(result.status == status && result.out.empty() &&
                                  std::ranges::count(result.err, '\n') == 1 &&
                                  std::ranges::all_of(phrases, is_said))
         << "it ended with " << result.status << ", and said: " << result.out << result.err;
}

}  // namespace dsec
