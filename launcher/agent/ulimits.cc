#include "launcher/agent/ulimits.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

constexpr rlim_t kNone = RLIM_INFINITY;
// The kernel's default for fs.nr_open.
constexpr rlim_t kMostDescriptors = 1 << 20;

struct Resource {
  std::string_view name;
  int number;
  rlimit usual;
};

// The defaults are those of a systemd service. The soft nofile limit is 1024 because select() fails
// on a descriptor above 1023.
constexpr Resource kResources[] = {
    {"as", RLIMIT_AS, {kNone, kNone}},
    {"core", RLIMIT_CORE, {0, kNone}},
    {"cpu", RLIMIT_CPU, {kNone, kNone}},
    {"data", RLIMIT_DATA, {kNone, kNone}},
    {"fsize", RLIMIT_FSIZE, {kNone, kNone}},
    {"locks", RLIMIT_LOCKS, {kNone, kNone}},
    {"memlock", RLIMIT_MEMLOCK, {8 * kMiB, 8 * kMiB}},
    {"msgqueue", RLIMIT_MSGQUEUE, {819200, 819200}},
    {"nofile", RLIMIT_NOFILE, {1024, 524288}},
    {"nproc", RLIMIT_NPROC, {kNone, kNone}},
    {"rss", RLIMIT_RSS, {kNone, kNone}},
    {"rttime", RLIMIT_RTTIME, {kNone, kNone}},
    {"sigpending", RLIMIT_SIGPENDING, {65536, 65536}},
    {"stack", RLIMIT_STACK, {8 * kMiB, kNone}},
};

rlimit ForKernel(const Ulimit& limit) {
  return {static_cast<rlim_t>(limit.soft), static_cast<rlim_t>(limit.hard)};
}

rlim_t OwnHardLimit(int resource) {
  rlimit own{};
  getrlimit(resource, &own);
  return own.rlim_max;
}

}  // namespace

std::pair<std::string, Ulimit> ParseUlimit(std::string_view text) {
  const std::vector<std::string_view> sides = Split(text, '=');
  const std::vector<std::string_view> numbers = Split(sides.back(), ':');
  if (sides.size() != 2 || numbers.size() > 2)
    Fail(ErrorKind::kUsage, "'{}' is not NAME=SOFT[:HARD], such as nofile=4096", text);
  const auto parse = [](std::string_view number) {
    if (number == "-1" || number == "unlimited") return Ulimit::kUnlimited;
    return static_cast<int64_t>(ParseCount(number, 0, INT64_MAX));
  };
  return {std::string(sides[0]), {parse(numbers.front()), parse(numbers.back())}};
}

void CheckUlimits(const Ulimits& ulimits) {
  std::vector<std::string> names;
  for (const Resource& resource : kResources) names.emplace_back(resource.name);
  for (const auto& [name, given] : ulimits) {
    const rlimit limit = ForKernel(given);
    if (std::ranges::count(names, name) == 0) {
      Fail(ErrorKind::kUsage, "there is no ulimit '{}'; choose from {}",
           Printable(name.substr(0, 100)), Join(names, ", "));
    }
    if (limit.rlim_cur > limit.rlim_max)
      Fail(ErrorKind::kUsage, "the soft ulimit {} is above the hard one", name);
    if (name == "nofile" && limit.rlim_max > kMostDescriptors)
      Fail(ErrorKind::kUsage, "the ulimit nofile can be {} at most", kMostDescriptors);
  }
}

void CheckUlimitsOnThisMachine(const Ulimits& ulimits) {
  if (!ulimits.empty()) WidenOwnUlimits();
  for (const Resource& resource : kResources) {
    const auto given = ulimits.find(std::string(resource.name));
    const rlim_t most = given == ulimits.end() ? kNone : OwnHardLimit(resource.number);
    if (most == kNone || ForKernel(given->second).rlim_max <= most) continue;
    Fail(ErrorKind::kUsage, "this node may not raise the ulimit {} above {}", resource.name, most);
  }
}

void WidenOwnUlimits() {
  for (const Resource& resource : kResources) {
    rlimit limit{};
    getrlimit(resource.number, &limit);
    rlimit wider{limit.rlim_cur, resource.number == RLIMIT_NOFILE ? kMostDescriptors : kNone};
    if (wider.rlim_max > limit.rlim_max && setrlimit(resource.number, &wider) == 0) limit = wider;
    // Raise most soft limits too, because a new user namespace takes its creator's soft limits as a
    // bound for everything inside it.
    if (resource.number == RLIMIT_NOFILE || resource.number == RLIMIT_STACK ||
        resource.number == RLIMIT_CORE) {
      continue;
    }
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource.number, &limit);
  }
}

void ApplyUlimits(const Ulimits& ulimits) {
  for (const Resource& resource : kResources) {
    const rlim_t most = OwnHardLimit(resource.number);
    rlimit limit{std::min(resource.usual.rlim_cur, most), std::min(resource.usual.rlim_max, most)};
    if (const auto given = ulimits.find(std::string(resource.name)); given != ulimits.end())
      limit = ForKernel(given->second);
    Check(setrlimit(resource.number, &limit), "cannot set the ulimit {}", resource.name);
  }
  // With these two limits above 0, a command could leave its CPU class.
  const rlimit none{};
  for (const int resource : {RLIMIT_NICE, RLIMIT_RTPRIO})
    Check(setrlimit(resource, &none), "cannot limit the command's priority");
}

}  // namespace dsec
