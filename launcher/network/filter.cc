#include "launcher/network/filter.h"

#include <bpf/bpf.h>
#include <netinet/in.h>

#include <bpf/libbpf.h>
#include <cstring>
#include "base/error.h"
#include "launcher/network/filter_maps.h"

namespace dsec::network {
namespace {

// filter.bpf.c, as an ELF object.
alignas(8) constexpr unsigned char kFilterObject[] = {
#include "filter.bpf.inc"
};
constexpr const char* kPolicyName = "dsec_policy_1";
constexpr uint32_t kOnlySlot = 0;

// Check() works here because libbpf sets errno as well as returning an error.
Fd Own(int result, std::string_view action) {
  return Fd(Check(result, "cannot {} the network's eBPF filter", action));
}

Fd MakeTrie(const AddressRules& reach) {
  const bpf_map_create_opts options{.sz = sizeof options, .map_flags = BPF_F_NO_PREALLOC};
  const auto most = static_cast<uint32_t>(reach.closed.size() + (2 * reach.open.size()));
  Fd trie = Own(bpf_map_create(BPF_MAP_TYPE_LPM_TRIE, "dsec_rules", sizeof(TrieKey),
                               sizeof(uint32_t), most, &options),
                "make the rules of");
  const auto insert = [&](uint16_t protocol, uint16_t port, const Range& range) {
    TrieKey key{DSEC_BITS_BEFORE_ADDRESS + range.bits, protocol, htons(port)};
    std::memcpy(key.address, range.first.bytes.data(), sizeof key.address);
    Check(bpf_map_update_elem(trie.get(), &key, &range.bits, BPF_ANY),
          "cannot add a rule to the network's eBPF filter");
  };
  for (const Range& range : reach.closed) insert(DSEC_CLOSED, kAnyPort, range);
  for (const Rule& rule : reach.open) {
    if (rule.tcp) insert(IPPROTO_TCP, rule.port, rule.range);
    if (rule.udp) insert(IPPROTO_UDP, rule.port, rule.range);
  }
  return trie;
}

template <typename Info>
void Describe(const Fd& object, Info& info) {
  uint32_t size = sizeof info;
  Check(bpf_obj_get_info_by_fd(object.get(), &info, &size),
        "cannot read the network's eBPF filter");
}

// Finds the map through the program that is attached last, so a half-attached filter is not found.
Fd FindPolicyMap(int cgroup) {
  uint32_t program_id = 0;
  uint32_t count = 1;
  if (bpf_prog_query(cgroup, BPF_CGROUP_INET_INGRESS, 0, nullptr, &program_id, &count) < 0) {
    Fail("{}; run as root, on a kernel with CONFIG_CGROUP_BPF",
         SystemError(errno, "cannot filter the sandbox's network").what());
  }
  if (count == 0) return {};
  std::array<uint32_t, 2> map_ids{};
  bpf_prog_info program{.nr_map_ids = map_ids.size(),
                        .map_ids = reinterpret_cast<uintptr_t>(map_ids.data())};
  Describe(Own(bpf_prog_get_fd_by_id(program_id), "open"), program);
  for (const uint32_t id : map_ids) {
    Fd map = Own(bpf_map_get_fd_by_id(id), "open a map of");
    bpf_map_info info{};
    Describe(map, info);
    if (std::string_view(info.name) == kPolicyName) return map;
  }
  return {};
}

// Attaches the filter and returns its policy map. The filter denies everything until that map holds
// a trie with the layout of `model`.
Fd Attach(int cgroup, const Fd& model) {
  const std::unique_ptr<bpf_object, decltype(&bpf_object__close)> filter(
      bpf_object__open_mem(kFilterObject, sizeof kFilterObject, nullptr), bpf_object__close);
  if (!filter) FailErrno("cannot open the network's eBPF filter");
  bpf_map* const policy = bpf_object__find_map_by_name(filter.get(), kPolicyName);
  Check(bpf_map__set_inner_map_fd(policy, model.get()), "cannot set up the network's eBPF filter");
  Check(bpf_object__load(filter.get()), "cannot load the network's eBPF filter");
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, filter.get()) {
    Check(bpf_prog_attach(bpf_program__fd(program), cgroup,
                          bpf_program__expected_attach_type(program), 0),
          "cannot attach the network's eBPF filter");
  }
  return Duplicate(bpf_map__fd(policy));
}

}  // namespace

void SetFilter(const Path& cgroup, const AddressRules& reach) {
  const Fd directory = Open(cgroup, O_RDONLY | O_DIRECTORY);
  Fd policy = FindPolicyMap(directory.get());
  const Fd trie = MakeTrie(reach);
  if (!policy) policy = Attach(directory.get(), trie);
  // The kernel returns from this update only when no program is still reading the old trie.
  const int value = trie.get();
  Check(bpf_map_update_elem(policy.get(), &kOnlySlot, &value, BPF_ANY),
        "cannot set the rules of the network's eBPF filter");
}

}  // namespace dsec::network
