#include "launcher/server/sandbox_table.h"

#include <algorithm>

#include "base/files.h"
#include "base/notice.h"
#include "base/text.h"
#include "launcher/server/timestamps.h"

namespace dsec {
namespace {

constexpr Duration kReapInterval{200};

}  // namespace

SandboxTable::SandboxTable(Services& services, Backends backends, NodeLayers& layers,
                           Networks& networks)
    : services_(services), backends_(std::move(backends)), layers_(layers), networks_(networks) {
  std::vector<std::shared_ptr<Sandbox>> found;
  bool all_known = true;
  for (const std::string& id : services_.logs.ListLiving()) {
    try {
      if (auto sandbox = Sandbox::Recover(services_, backends_, id))
        found.push_back(std::move(sandbox));
    } catch (const std::exception& error) {
      all_known = false;
      Warn(fmt::format("sandbox {} is left alone: {}; to discard it, remove {} and restart", id,
                       error.what(), services_.logs.LivingPath(id).native()));
    }
  }
  std::ranges::sort(found, {}, [](const auto& sandbox) { return sandbox->spec().created_at; });
  for (const auto& sandbox : found) Insert(sandbox);
  for (const auto& [name, backend] : backends_) {
    if (all_known) backend->RemoveAbandoned();
  }
  reaper_ = std::jthread([this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); SleepUnlessStopped(kReapInterval, stop)) RemoveExpired();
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

SandboxTable::Created SandboxTable::Create(SandboxSpec spec) {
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
  networks_.Check(spec.machine.network);

  const Cleanup claim = spec.key ? Claim({*spec.key}) : Cleanup();
  if (auto earlier = spec.key ? FindKey(*spec.key) : nullptr) {
    const SandboxSpec& other = earlier->spec();
    if (other.environment != spec.environment || other.backend != spec.backend) {
      FailConflict("the key '{}' belongs to sandbox {}, a {} of {}; choose a new key",
                   Excerpt(*spec.key), other.id, other.backend, Excerpt(other.environment));
    }
    const Cleanup visit = earlier->Visit();
    return {std::move(earlier)};
  }
  Cleanup promise = services_.admission.Promise(LoadOf(spec, backend));
  spec.machine.environment = layers_.Pin(spec.environment);
  std::unique_ptr<Machine> machine = backend.keeps_state() ? backend.Create(spec.machine) : nullptr;
  auto sandbox = Add(std::move(spec), std::move(machine), std::move(promise));
  services_.metrics.CountCreation(sandbox->spec().backend, SecondsSince(began));
  return {std::move(sandbox), true};
}

std::vector<std::shared_ptr<Sandbox>> SandboxTable::Fork(Sandbox& parent, size_t count,
                                                         const std::optional<std::string>& key,
                                                         const Labels& labels) {
  SandboxSpec spec = parent.CurrentSpec();
  spec.forked_from = spec.id;
  spec.machine.record_profile = false;
  for (const auto& [name, value] : labels) spec.labels[name] = value;
  CheckSize(spec);
  std::vector<std::string> keys;
  while (key && keys.size() < count) keys.push_back(fmt::format("{}/{}", *key, keys.size()));
  const Cleanup claim = Claim(keys);

  std::vector<std::shared_ptr<Sandbox>> copies(count);
  std::vector<Cleanup> promises;
  for (size_t i = 0; i < count; ++i) {
    if (key) copies[i] = FindKey(keys[i]);
    if (!copies[i]) {
      promises.push_back(services_.admission.Promise(LoadOf(spec, *backends_.at(spec.backend))));
    } else if (copies[i]->spec().forked_from != spec.forked_from) {
      FailConflict("the key '{}' belongs to sandbox {}, which is no fork of this one",
                   Excerpt(keys[i]), copies[i]->spec().id);
    }
  }
  if (promises.empty()) return copies;
  parent.WithMachine([&](Machine& original) {
    std::vector<std::unique_ptr<Machine>> machines = original.Fork(spec.machine, promises.size());
    Json record;
    for (size_t i = 0, made = 0; i < count; ++i) {
      if (copies[i]) continue;
      spec.key = key ? std::optional(keys[i]) : std::nullopt;
      copies[i] = Add(spec, std::move(machines[made]), std::move(promises[made]));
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
  const Cleanup promise = services_.admission.Promise({1, spec.machine.limits.memory_bytes});
  spec.machine.environment = layers_.Pin(spec.environment);
  const Json request = Describe(command);
  agent::Start start = PlanCommand(std::move(command), spec);
  start.job = 1;
  const std::unique_ptr<Machine> machine = backends_.at(spec.backend)->Create(spec.machine);
  const int64_t now = UnixMilliseconds();
  machine->agent()->Tell(start);
  Json result = Conclude(StartedCommand::Of(request, start, now), *machine, [&] {
    return machine->agent()->Call(agent::Await{start.job}, while_waiting);
  });
  services_.metrics.CountCommand(spec.backend, result["outcome"], SecondsSince(began));
  return result;
}

std::shared_ptr<Sandbox> SandboxTable::Add(SandboxSpec spec, std::unique_ptr<Machine> machine,
                                           Cleanup promise) {
  spec.id = RandomHex(8);
  spec.created_at = FormatTimestamp(UnixMilliseconds());
  Backend& backend = *backends_.at(spec.backend);
  auto sandbox =
      Sandbox::Create(services_, backend, std::move(spec), std::move(machine), std::move(promise));
  Insert(sandbox);
  return sandbox;
}

void SandboxTable::Insert(const std::shared_ptr<Sandbox>& sandbox) {
  const SandboxSpec& spec = sandbox->spec();
  const std::scoped_lock lock(mutex_);
  in_order_[places_by_id_[spec.id] = ++last_place_] = sandbox;
  if (spec.key) by_key_[*spec.key] = sandbox;
}

std::shared_ptr<Sandbox> SandboxTable::Get(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = places_by_id_.find(id);
  if (found == places_by_id_.end())
    Fail(ErrorKind::kNotFound, "there is no sandbox {}", Excerpt(id));
  return in_order_.at(found->second);
}

std::shared_ptr<Sandbox> SandboxTable::FindKey(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  return found != by_key_.end() && found->second->state() != "removed" ? found->second : nullptr;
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
    const SandboxSpec& spec = sandbox.spec();
    const std::scoped_lock lock(mutex_);
    const auto keyed = spec.key ? by_key_.find(*spec.key) : by_key_.end();
    if (keyed != by_key_.end() && keyed->second.get() == &sandbox) by_key_.erase(keyed);
    if (const auto place = places_by_id_.extract(spec.id)) in_order_.erase(place.mapped());
  });
  sandbox.Remove(reason);
}

void SandboxTable::RemoveExpired() {
  for (const auto& sandbox : List()) {
    if (!sandbox->Expire()) continue;
    services_.workers.Run(
        [this, sandbox] { BestEffort([&] { Remove(*sandbox, "its time to live ran out"); }); });
  }
}

}  // namespace dsec
