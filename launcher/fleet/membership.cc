#include "launcher/fleet/membership.h"

#include "base/notice.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr const char* kReports = "nodes/";
constexpr const char* kLayers = "layers/";
constexpr Duration kTick{100};
constexpr Duration kRetryPause{500};
constexpr int kRenewalsInLease = 4;

std::string NameIn(const Etcd::Entry& entry) { return entry.key.substr(entry.key.rfind('/') + 1); }

Json ValueOf(const Etcd::Entry& entry) {
  return Json::parse(entry.value.value_or(""), nullptr, false);
}

}  // namespace

Membership::Membership(const FleetOptions& options, NodeServices& services, FleetView& view,
                       Placer& placer)
    : options_(options),
      services_(services),
      view_(view),
      placer_(placer),
      prefix_(fmt::format("/dsec/{}/", options.name)),
      etcd_(options.etcd) {}

void Membership::Join() {
  const bool was_member = view_.Restore();
  try {
    const Etcd::Listing listing = etcd_.List(prefix_);
    RequireCompatibleFleet(listing);
    Register(listing);
    TakeListing(etcd_.List(prefix_));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable || !was_member) throw;
  }
  keeper_ = std::jthread([this](const std::stop_token& stop) { Keep(stop); });
  watcher_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
}

// Refuses to join if no other node shares our token and protocol. One valid report is enough, so
// that a stray invalid one cannot keep us out.
void Membership::RequireCompatibleFleet(const Etcd::Listing& listing) const {
  std::optional<std::string> objection;
  for (const Etcd::Entry& entry : listing.entries) {
    if (!entry.key.starts_with(prefix_ + kReports) || NameIn(entry) == view_.self()) continue;
    try {
      NodeReport::Parse(ValueOf(entry), options_.token);
      return;
    } catch (const Error& error) {
      objection = fmt::format("node {}: {}", Excerpt(NameIn(entry)), error.what());
    }
  }
  if (objection) Fail("cannot join the fleet {}: {}", options_.name, *objection);
}

void Membership::Register(const Etcd::Listing& listing) {
  const NodeReport own = view_.OwnReport();
  std::string revision = Etcd::kAbsent;
  bool is_free = true;
  std::string holder = "another node";
  for (const Etcd::Entry& entry : listing.entries) {
    if (entry.key != KeyOf(kReports)) continue;
    revision = entry.revision;
    is_free = false;
    BestEffort([&] {
      const Json report = ValueOf(entry);
      is_free = report.at("identity") == own.identity;
      holder = "the node at " + Excerpt(report.at("node").at("url").get<std::string>());
    });
  }
  const Etcd::Lease lease = is_free ? etcd_.Grant(options_.silence()) : "";
  if (!is_free || !etcd_
                       .PutIf({{KeyOf(kReports), revision}}, KeyOf(kReports),
                              ToText(own.ToJson(options_.token)), lease)
                       .written) {
    Fail(
        "the name {} belongs to {}; choose another --node-name, or if that node has died, wait "
        "for its lease to end",
        view_.self(), holder);
  }
  lease_ = lease;
  published_state_.clear();
  published_layers_.clear();
  const std::scoped_lock lock(mutex_);
  last_lease_ = lease;
  ++registrations_;
}

Etcd::Lease Membership::lease() const {
  const std::scoped_lock lock(mutex_);
  return last_lease_;
}

std::string Membership::ReportKeyOf(const std::string& node) const {
  return prefix_ + kReports + node;
}

std::string Membership::Under(std::string_view folder, const std::string& name) const {
  return fmt::format("/dsec/{}:{}/{}", options_.name, folder, name);
}

void Membership::Publish() {
  const Clock::time_point now = Clock::now();
  if (lease_ && now >= next_renewal_) {
    if (!etcd_.Renew(*lease_)) lease_.reset();
    next_renewal_ = now + Duration(options_.silence()) / kRenewalsInLease;
  }
  if (!lease_) Register(etcd_.List(prefix_));

  if (now >= next_load_) {
    // Compare the count of changes too, because other nodes may have seen a state that came and
    // went.
    const uint64_t changes = services_.admission.changes();
    const NodeReport own = view_.OwnReport();
    Json fields = own.ToJson(options_.token);
    const std::string report = ToText(fields);
    fields["sequence"] = changes;
    std::string state = ToText(fields);
    if (state != published_state_) {
      etcd_.Put(KeyOf(kReports), report, *lease_);
      published_state_ = std::move(state);
      next_load_ = now + LoadInterval(view_.Living().size());
    }
  }
  if (now >= next_layers_) {
    std::vector<uint32_t> layers = services_.uses.RecentLayers();
    if (layers != published_layers_) {
      etcd_.Put(KeyOf(kLayers), ToText({{"protocol", kFleetProtocol}, {"layers", layers}}),
                *lease_);
      published_layers_ = std::move(layers);
    }
    next_layers_ = now + LayersInterval(view_.Living().size());
  }
}

void Membership::Keep(const std::stop_token& stop) {
  for (bool failing = false; !stop.stop_requested();
       SleepUnlessStopped(failing ? kRetryPause : kTick, stop)) {
    try {
      Publish();
      if (std::exchange(failing, false)) Warn("etcd answers again");
    } catch (const std::exception& error) {
      ++failures_;
      next_renewal_ = {};
      if (!std::exchange(failing, true))
        Warn(fmt::format("{}; continuing with the last known list of nodes", error.what()));
    }
  }
}

std::optional<NodeReport> Membership::ReadReport(const Etcd::Entry& entry) {
  try {
    NodeReport report = NodeReport::Parse(ValueOf(entry), options_.token);
    if (report.name() != NameIn(entry)) Fail("its report has another name");
    return report;
  } catch (const Error& error) {
    if (strangers_.insert(entry.key).second)
      Warn(fmt::format("node {} is ignored: {}", Excerpt(NameIn(entry)), error.what()));
    return {};
  }
}

void Membership::TakeLayers(const Etcd::Entry& entry) {
  if (!entry.value || !entry.key.starts_with(prefix_ + kLayers)) return;
  BestEffort([&] { placer_.SetLayers(NameIn(entry), ValueOf(entry).at("layers")); });
}

void Membership::TakeListing(const Etcd::Listing& listing) {
  std::vector<NodeReport> reports;
  for (const Etcd::Entry& entry : listing.entries) {
    if (!entry.key.starts_with(prefix_ + kReports)) continue;
    if (auto report = ReadReport(entry)) reports.push_back(std::move(*report));
  }
  view_.SetLeased(reports);
  for (const Etcd::Entry& entry : listing.entries) TakeLayers(entry);
}

void Membership::Watch(const std::stop_token& stop) {
  const auto take = [this](const Etcd::Entry& entry) {
    if (!entry.key.starts_with(prefix_ + kReports)) return TakeLayers(entry);
    if (!entry.value) return view_.NoteLeaseEnded(NameIn(entry));
    if (const auto report = ReadReport(entry)) view_.NoteReport(*report);
  };
  for (; !stop.stop_requested(); SleepUnlessStopped(kRetryPause, stop)) {
    BestEffort([&] {
      const uint64_t failures = failures_;
      const Etcd::Listing listing = etcd_.List(prefix_);
      TakeListing(listing);
      etcd_.Watch(prefix_, listing.revision, take, [&] {
        if (stop.stop_requested() || failures != failures_) Fail("the watch may be stale");
      });
    });
    view_.NoteEtcdAway();
  }
}

}  // namespace dsec
