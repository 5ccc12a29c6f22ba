#include <poll.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/files.h"
#include "base/signals.h"
#include "base/text.h"
#include "launcher/backends/vm/boot/boot_files.h"
#include "launcher/fleet/fleet.h"
#include "launcher/runtime/projects.h"
#include "tools/common/settings.h"

namespace dsec {
namespace {

FleetOptions FleetOptionsFrom(const Settings& settings) {
  const ServerSettings& server = settings.server;
  if (settings.token.empty()) {
    Fail(ErrorKind::kUsage, "the nodes of a fleet share one token; set DSEC_TOKEN on each");
  }
  CheckName(server.fleet, "a fleet");
  FleetOptions options{
      .etcd = {.tls = {server.etcd_ca_file, server.etcd_certificate, server.etcd_key},
               .user = server.etcd_user,
               .password = server.etcd_password},
      .name = server.fleet,
      .token = settings.token,
      .ca_file = settings.ca_file,
      .lease = server.lease,
      .placement = {server.placement_choices, server.overflow_at}};
  for (const std::string_view url : Split(server.etcd, ',')) {
    if (!Trim(url).empty()) options.etcd.urls.emplace_back(Trim(url));
  }
  if (options.etcd.urls.empty()) Fail(ErrorKind::kUsage, "--etcd names no URL");
  return options;
}

ServerOptions OptionsFrom(const Settings& settings, bool is_private) {
  const ServerSettings& server = settings.server;
  ServerOptions options{
      .node = {.root = settings.root,
               .stores = settings.stores,
               .driver = settings.driver,
               .linger = settings.idle_timeout},
      .http = {server.listen, server.tls_certificate, server.tls_key},
      .is_private = is_private,
      .admission = {server.overcommit, server.max_sandboxes, server.memory_reserve},
      .default_limits = {server.default_memory, server.default_cpus, server.default_pids,
                         server.default_disk, server.default_output},
      .pool_size = server.pool_size,
      .log_bytes = server.log_size,
      .log_age = server.log_ttl,
      .services = server.services,
      .guest_directory = server.guest_directory,
      .vms = {.accelerator = server.vm_accelerator,
              .templates = server.vm_templates,
              .dax = server.vm_dax,
              .reclaims = server.vm_reclaim,
              .merges_pages = server.vm_merge_pages,
              .boot_timeout = server.vm_boot_timeout},
      .name = server.node_name,
      .tier = server.tier};
  CheckLimits(options.default_limits);
  if (!server.cgroup.empty()) options.cgroup_parent = server.cgroup;
  if (!settings.token.empty()) options.token = settings.token;
  if (is_private) {
    options.http = {"127.0.0.1:0"};
    options.token = RandomHex(24);
    options.pool_size = 0;
    options.log_age = {};
    return options;
  }
  options.projects_file = server.projects_file;
  if (!server.advertise.empty()) options.advertised_url = server.advertise;
  if (!server.etcd.empty())
    options.make_fleet = std::bind_front(MakeFleet, FleetOptionsFrom(settings));
  return options;
}

// Blocks the signals that stop the server, in this thread and all later ones. Returns a descriptor
// that reports them.
Fd WatchSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  return CatchSignals({SIGTERM, SIGINT, SIGHUP});
}

int Run(const Settings& settings, bool is_private) {
  const ServerOptions options = OptionsFrom(settings, is_private);
  const Fd signals = WatchSignals();
  Serve(options, [&](const std::string& url, const std::string& token) {
    is_private ? fmt::print("{}\n{}\n", url, token) : fmt::print("Serving at {}\n", url);
    std::fflush(stdout);
    if (!is_private) sd_notify(0, "READY=1");
    pollfd watched[] = {{signals.get(), POLLIN}, {is_private ? STDIN_FILENO : -1, POLLIN}};
    TEMP_FAILURE_RETRY(poll(watched, std::size(watched), -1));
  });
}

int PrepareVm(const Settings& settings, const std::optional<std::string>& kernel) {
  fmt::print("{}\n", PrepareGuestKernel(settings.server.guest_directory, kernel));
  return 0;
}

struct TokenFlags {
  std::optional<std::string> project;
  std::optional<std::string> max_sandboxes;
  std::optional<std::string> max_memory;
  bool revokes = false;
};

int PrintNewToken(const Settings& settings, const TokenFlags& flags) {
  ProjectChange change{.project = *flags.project, .revokes = flags.revokes};
  if (flags.max_sandboxes) change.max_sandboxes = ParseCount(*flags.max_sandboxes, 0, INT64_MAX);
  if (flags.max_memory) change.max_memory = ParseSize(*flags.max_memory);
  fmt::print("{}\n", IssueToken(settings.server.projects_file, change));
  return 0;
}

void Define(Command program) {
  const SettingFlags& flags = AddServerFlags(program);
  bool& is_private = program.State<bool>();
  program.Flag("--private", is_private, "Serve one `dsec run`, until standard input ends");
  bool& prepares_vm = program.State<bool>();
  program.Flag("--prepare-vm", prepares_vm, "Do `dsec prepare-vm` instead");
  auto& kernel = program.State<std::optional<std::string>>();
  program.Option("--kernel", "PACKAGE|FILE.deb", kernel, "The kernel for that");
  auto& token = program.State<TokenFlags>();
  program.Option("--token-for", "PROJECT", token.project, "Do `dsec token PROJECT` instead");
  program.Option("--project-sandboxes", "N", token.max_sandboxes, "Its --max-sandboxes");
  program.Option("--project-memory", "SIZE", token.max_memory, "Its --max-memory");
  program.Flag("--revoke-others", token.revokes, "Its --revoke-others");
  program.OnRun([&] {
    const Settings settings = LoadSettings(flags);
    if (token.project) return PrintNewToken(settings, token);
    return prepares_vm ? PrepareVm(settings, kernel) : Run(settings, is_private);
  });
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  return dsec::RunProgram("dsec-server", "What `dsec serve` runs.", argc, argv, dsec::Define);
}
