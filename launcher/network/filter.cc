#include "launcher/network/filter.h"

#include <bpf/bpf.h>
#include <netinet/in.h>

#include "base/error.h"
#include "launcher/network/filter_programs.h"

namespace dsec::network {
namespace {

// A later release finds the map by this name. Change it with the layout of the maps.
constexpr const char* kPolicyName = "dsec_policy_1";
// The UDP peers that may answer. Past this, those that have long been quiet are forgotten.
constexpr uint32_t kMostFlows = 4096;
constexpr uint32_t kOnlySlot = 0;

// libbpf sets errno too.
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
    const TrieKey key{TrieKey::kBitsBeforeAddress + range.bits, protocol, htons(port), range.first};
    Check(bpf_map_update_elem(trie.get(), &key, &range.bits, BPF_ANY),
          "cannot add a rule to the network's eBPF filter");
  };
  for (const Range& range : reach.closed) insert(TrieKey::kClosed, kAnyPort, range);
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

// By way of the program that is attached last, so a filter that was left half made is not found.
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

// It denies everything until the map that it returns holds a trie like `model`.
Fd Attach(int cgroup, const Fd& model) {
  const bpf_map_create_opts options{.sz = sizeof options,
                                    .inner_map_fd = static_cast<uint32_t>(model.get())};
  Fd policy = Own(bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, kPolicyName, sizeof kOnlySlot,
                                 sizeof(int), 1, &options),
                  "make a map for");
  const Fd flows = Own(bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "dsec_flows", sizeof(FlowKey),
                                      sizeof(uint32_t), kMostFlows, nullptr),
                       "make a map for");
  for (const FilterProgram& program : FilterPrograms({policy.get(), flows.get()})) {
    const bpf_prog_load_opts how{.sz = sizeof how, .expected_attach_type = program.hook};
    const Fd loaded =
        Own(bpf_prog_load(program.type, "dsec_network", "Apache-2.0", program.instructions.data(),
                          program.instructions.size(), &how),
            "load");
    Check(bpf_prog_attach(loaded.get(), cgroup, program.hook, 0),
          "cannot attach the network's eBPF filter");
  }
  return policy;
}

}  // namespace

void SetFilter(const Path& cgroup, const AddressRules& reach) {
  const Fd directory = Open(cgroup, O_RDONLY | O_DIRECTORY);
  Fd policy = FindPolicyMap(directory.get());
  const Fd trie = MakeTrie(reach);
  if (!policy) policy = Attach(directory.get(), trie);
  // The kernel returns once no program still reads the old trie.
  const int value = trie.get();
  Check(bpf_map_update_elem(policy.get(), &kOnlySlot, &value, BPF_ANY),
        "cannot set the rules of the network's eBPF filter");
}

}  // namespace dsec::network
