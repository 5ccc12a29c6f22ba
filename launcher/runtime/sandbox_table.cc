#include "launcher/runtime/sandbox_table.h"

#include <algorithm>

#include "base/files.h"
#include "base/notice.h"
#include "base/text.h"
#include "launcher/runtime/timestamps.h"

namespace dsec {
namespace {

constexpr Duration kReapInterval{200};
// At this rate, each of 4,096 sandboxes is checked about every 15 s.
constexpr size_t kMostChecksAtOnce = 64;

}  // namespace

SandboxTable::SandboxTable(NodeServices& services, Backends backends, NodeLayers& layers,
                           Networks& networks)
    : services_(services), backends_(std::move(backends)), layers_(layers), networks_(networks) {
  std::vector<std::shared_ptr<Sandbox>> found;
  bool all_known = true;
  for (const std::string& id : services_.logs.ListLive()) {
    try {
      if (auto sandbox = Sandbox::Recover(services_, backends_, id))
        found.push_back(std::move(sandbox));
    } catch (const std::exception& error) {
      all_known = false;
      Warn(fmt::format("sandbox {} is left alone: {}; to discard it, remove {} and restart", id,
                       error.what(), services_.logs.LiveLogPath(id).native()));
    }
  }
  std::ranges::sort(found, {}, [](const auto& sandbox) { return sandbox->spec().created_at; });
  for (const auto& sandbox : found) Insert(sandbox);
  for (const auto& [name, backend] : backends_) {
    if (all_known) backend->RemoveAbandoned();
  }
  reaper_ = std::jthread([this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); SleepUnlessStopped(kReapInterval, stop)) {
      ExpireAndCheck();
      layers_.SaveHolds();
      layers_.Trim();
    }
  });
}

Cleanup SandboxTable::Claim(std::vector<std::string> keys) {
  std::unique_lock lock(mutex_);
  claim_released_.wait(lock, [&] {
    return std::ranges::none_of(keys,
                                [this](const auto& key) { return claimed_keys_.contains(key); });
  });
  claimed_keys_.insert(keys.begin(), keys.end());
  return Cleanup([this, keys = std::move(keys)] {
    const std::scoped_lock releasing(mutex_);
    for (const std::string& key : keys) claimed_keys_.erase(key);
    claim_released_.notify_all();
  });
}

PinnedEnvironment SandboxTable::Pin(const SandboxSpec& spec) {
  if (spec.machine.profile_from && !spec.project.empty())
    layers_.Pin(*spec.machine.profile_from, spec.project);
  return layers_.Pin(spec.environment, spec.project);
}

SandboxTable::Created SandboxTable::Create(SandboxSpec spec, const KeyUse& key_use) {
  const Clock::time_point began = Clock::now();
  CheckSize(spec);
  if (!backends_.contains(spec.backend)) {
    std::vector<std::string> names;
    for (const auto& [name, backend] : backends_) names.push_back(name);
    Fail(ErrorKind::kUsage, "there is no backend '{}'; choose one of {}", Excerpt(spec.backend),
         Join(names, ", "));
  }
  Backend& backend = *backends_.at(spec.backend);
  if (spec.machine.record_profile && !backend.keeps_state()) {
    Fail(ErrorKind::kUsage, "record_profile needs a backend that keeps state; use a container");
  }
  if (spec.machine.disk_image && !backend.boots_disk_images()) {
    Fail(ErrorKind::kUsage, "disk_image needs the backend vm");
  }
  if (spec.machine.disk_image &&
      EncodeFields(spec.machine.system) != EncodeFields(SystemSettings())) {
    Fail(ErrorKind::kUsage, "a disk image sets its own hostname, hosts, ulimits and /dev/shm");
  }
  networks_.Check(spec.machine.network);

  const std::string key = ScopedKey(spec.project, spec.key.value_or(""));
  const Cleanup claim = spec.key ? Claim({key}) : Cleanup();
  if (auto earlier = spec.key ? FindKey(key) : nullptr) {
    RequireSameOptions(spec, earlier->spec());
    const Cleanup visit = earlier->Visit();
    return {std::move(earlier)};
  }
  if (spec.key) key_guard_(key, key_use);
  Cleanup promise = services_.Promise(spec.project, LoadOf(spec, backend));
  spec.machine.environment = Pin(spec);
  // Choose the hostname now, so that the sandbox's forks get the same one.
  if (backend.keeps_state() && !spec.machine.disk_image)
    spec.machine.system = spec.machine.system.Named();
  std::unique_ptr<Machine> machine = backend.keeps_state() ? backend.Create(spec.machine) : nullptr;
  auto sandbox = Add(std::move(spec), std::move(machine), std::move(promise));
  services_.metrics.CountCreation(sandbox->spec().backend, SecondsSince(began));
  return {std::move(sandbox), true};
}

std::vector<std::shared_ptr<Sandbox>> SandboxTable::Fork(Sandbox& parent, size_t count,
                                                         const std::optional<std::string>& key,
                                                         const KeyUse& key_use,
                                                         const Labels& labels) {
  SandboxSpec spec = parent.CurrentSpec();
  spec.forked_from = spec.id;
  spec.options_digest.clear();
  spec.machine.record_profile = false;
  for (const auto& [name, value] : labels) spec.labels[name] = value;
  CheckSize(spec);
  std::vector<std::string> keys;
  const auto key_of = [&](size_t copy) { return fmt::format("{}/{}", *key, copy); };
  while (key && keys.size() < count) keys.push_back(ScopedKey(spec.project, key_of(keys.size())));
  const Cleanup claim = Claim(keys);

  std::vector<std::shared_ptr<Sandbox>> copies(count);
  std::vector<Cleanup> promises;
  for (size_t i = 0; i < count; ++i) {
    if (key) copies[i] = FindKey(keys[i]);
    if (!copies[i]) {
      if (key) key_guard_(keys[i], key_use);
      promises.push_back(
          services_.Promise(spec.project, LoadOf(spec, *backends_.at(spec.backend))));
    } else if (copies[i]->spec().forked_from != spec.forked_from) {
      FailConflict("the key '{}' belongs to sandbox {}, which is not a fork of this one",
                   Excerpt(key_of(i)), copies[i]->spec().id);
    } else if (copies[i]->spec().labels != spec.labels) {
      FailConflict("the key '{}' belongs to sandbox {}, which differs in labels; choose a new key",
                   Excerpt(key_of(i)), copies[i]->spec().id);
    }
  }
  if (promises.empty()) return copies;
  parent.WithMachine([&](Machine& original) {
    parent.RequireNoFault(original);
    const CommandTable::Sessions sessions = parent.commands().sessions();
    std::vector<std::unique_ptr<Machine>> machines = original.Fork(spec.machine, promises.size());
    Json record;
    for (size_t i = 0, made = 0; i < count; ++i) {
      if (copies[i]) continue;
      spec.key = key ? std::optional(key_of(i)) : std::nullopt;
      copies[i] = Add(spec, std::move(machines[made]), std::move(promises[made]), sessions);
      record["copies"][made++] = copies[i]->spec().id;
    }
    parent.log().Append("forked", record);
  });
  return copies;
}

Json SandboxTable::Call(SandboxSpec spec, CommandSpec command,
                        const std::function<void()>& while_waiting) {
  const Clock::time_point began = Clock::now();
  networks_.Check(spec.machine.network);
  const Cleanup promise = services_.Promise(spec.project, {1, spec.machine.limits.memory_bytes});
  spec.machine.environment = Pin(spec);
  services_.uses.Count(spec.environment, spec.machine.environment.layers);
  const Json request = Describe(command);
  agent::Start start = PlanCommand(std::move(command), spec);
  start.job = 1;
  const std::unique_ptr<Machine> machine = backends_.at(spec.backend)->Create(spec.machine);
  const int64_t now = UnixMilliseconds();
  machine->agent()->Tell(start);
  PlatformFaults faults;
  Json result =
      BuildResult(StartedCommand::Of(request, start, now), *machine, faults, services_.redactor,
                  [&] { return machine->agent()->Call(agent::Await{start.job}, while_waiting); });
  services_.metrics.CountCommand(spec.backend, result["outcome"], SecondsSince(began));
  return result;
}

std::shared_ptr<Sandbox> SandboxTable::Add(SandboxSpec spec, std::unique_ptr<Machine> machine,
                                           Cleanup promise,
                                           const CommandTable::Sessions& sessions) {
  spec.id = RandomHex(8);
  if (!services_.node_in_fleet.empty()) spec.id += '-' + services_.node_in_fleet;
  services_.uses.Count(spec.environment, spec.machine.environment.layers);
  spec.created_at = FormatTimestamp(UnixMilliseconds());
  Backend& backend = *backends_.at(spec.backend);
  auto sandbox = Sandbox::Create(services_, backend, std::move(spec), std::move(machine),
                                 std::move(promise), sessions);
  Insert(sandbox);
  return sandbox;
}

std::shared_ptr<Sandbox> SandboxTable::Receive(const std::string& id, const Path& directory) {
  if (exists(services_.logs.LiveLogPath(id))) FailConflict("sandbox {} is here already", id);
  auto sandbox = Sandbox::Receive(services_, backends_, id, directory);
  Insert(sandbox);
  return sandbox;
}

void SandboxTable::Leave(Sandbox& sandbox) {
  const Cleanup forget([&] { Forget(sandbox); });
  sandbox.Leave();
}

void SandboxTable::Insert(const std::shared_ptr<Sandbox>& sandbox) {
  const SandboxSpec& spec = sandbox->spec();
  services_.uses.Touch(spec.machine.environment.layers);
  const std::scoped_lock lock(mutex_);
  holds_[spec.id] = layers_.Hold(spec.machine.environment, "sandbox " + spec.id);
  in_order_[places_by_id_[spec.id] = ++last_place_] = sandbox;
  if (sandbox->has_key()) by_key_[ScopedKey(spec.project, *spec.key)] = sandbox;
}

std::shared_ptr<Sandbox> SandboxTable::Find(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = places_by_id_.find(id);
  return found == places_by_id_.end() ? nullptr : in_order_.at(found->second);
}

std::shared_ptr<Sandbox> SandboxTable::FindKey(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  return found != by_key_.end() && found->second->has_key() ? found->second : nullptr;
}

std::vector<std::string> SandboxTable::Keys() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> keys(claimed_keys_.begin(), claimed_keys_.end());
  for (const auto& [key, sandbox] : by_key_) {
    if (sandbox->has_key()) keys.push_back(key);
  }
  return keys;
}

bool SandboxTable::IsClaimed(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  return claimed_keys_.contains(key);
}

std::vector<std::shared_ptr<Sandbox>> SandboxTable::List(const Labels& labels) const {
  std::vector<std::shared_ptr<Sandbox>> found;
  const std::scoped_lock lock(mutex_);
  for (const auto& [place, sandbox] : in_order_) {
    if (sandbox->spec().HasLabels(labels)) found.push_back(sandbox);
  }
  return found;
}

void SandboxTable::Remove(Sandbox& sandbox, const std::string& reason) {
  const Cleanup forget([&] {
    if (sandbox.state() == "removed") Forget(sandbox);
  });
  sandbox.Remove(reason);
}

void SandboxTable::Forget(const Sandbox& sandbox) {
  const SandboxSpec& spec = sandbox.spec();
  const std::scoped_lock lock(mutex_);
  const auto keyed = by_key_.find(ScopedKey(spec.project, spec.key.value_or("")));
  if (keyed != by_key_.end() && keyed->second.get() == &sandbox) by_key_.erase(keyed);
  if (const auto place = places_by_id_.extract(spec.id)) in_order_.erase(place.mapped());
  holds_.erase(spec.id);
}

void SandboxTable::ExpireAndCheck() {
  std::vector<std::pair<Clock::time_point, std::shared_ptr<Sandbox>>> due;
  for (const auto& sandbox : List()) {
    if (sandbox->Expire()) {
      services_.workers.Run(
          [this, sandbox] { BestEffort([&] { Remove(*sandbox, "its time to live ran out"); }); });
    } else if (const Clock::time_point next = sandbox->next_check(); next <= Clock::now()) {
      due.emplace_back(next, sandbox);
    }
  }
  std::ranges::sort(due);
  due.resize(std::min(due.size(), kMostChecksAtOnce));
  for (const auto& [next, sandbox] : due) sandbox->CheckSoon();
}

}  // namespace dsec
