#include "launcher/network/resets.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <sched.h>

#include <future>

#include "base/error.h"
#include "base/fd.h"
#include "launcher/network/bpf_code.h"

namespace dsec::network {
namespace {

constexpr Register kPacket = kR6;
constexpr int kByte = -1;  // On the stack.

// pasta writes no IP options, so each field has a fixed place.
void Repair(BpfCode& code, uint16_t family, int protocol_field, int ip_header_size) {
  BpfCode::Label done;
  const auto move_byte = [&](bpf_func_id helper, size_t offset) {
    code.Copy(kR1, kPacket);
    code.Set(kR2, static_cast<int>(ETH_HLEN + offset));
    code.PointAtStack(kR3, kByte);
    code.Set(kR4, 1);
    code.Set(kR5, 0);
    code.Call(helper);
  };
  const auto require_byte = [&](size_t offset, int value) {
    move_byte(BPF_FUNC_skb_load_bytes, offset);
    code.Load(BPF_B, kR0, kFrame, kByte);
    code.JumpIf(kR0, BPF_JNE, value, done);
  };
  const size_t flags = ip_header_size + offsetof(tcphdr, th_flags);

  code.Load(BPF_W, kR0, kPacket, offsetof(__sk_buff, protocol));
  code.JumpIf(kR0, BPF_JNE, htons(family), done);
  require_byte(protocol_field, IPPROTO_TCP);
  require_byte(flags, TH_RST);
  code.StoreOnStack(BPF_B, kByte, TH_RST | TH_ACK);
  move_byte(BPF_FUNC_skb_store_bytes, flags);
  code.Copy(kR1, kPacket);
  code.Set(kR2, static_cast<int>(ETH_HLEN + ip_header_size + offsetof(tcphdr, th_sum)));
  code.Set(kR3, htons(TH_RST));
  code.Set(kR4, htons(TH_RST | TH_ACK));
  code.Set(kR5, sizeof(uint16_t));
  code.Call(BPF_FUNC_l4_csum_replace);
  code.Place(done);
}

}  // namespace

void RepairResets(int network_namespace, const char* interface) {
  BpfCode code;
  code.Copy(kPacket, kR1);
  Repair(code, ETH_P_IP, offsetof(iphdr, protocol), sizeof(iphdr));
  Repair(code, ETH_P_IPV6, offsetof(ip6_hdr, ip6_nxt), sizeof(ip6_hdr));
  code.Return(TC_ACT_OK);
  const Fd program(
      Check(bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "dsec_resets", "Apache-2.0",
                          code.instructions().data(), code.instructions().size(), nullptr),
            "cannot load an eBPF classifier"));

  std::async(std::launch::async, [&] {
    Check(setns(network_namespace, CLONE_NEWNET), "cannot enter the sandbox's network");
    bpf_tc_hook hook{.sz = sizeof hook,
                     .ifindex = static_cast<int>(if_nametoindex(interface)),
                     .attach_point = BPF_TC_INGRESS};
    bpf_tc_opts options{.sz = sizeof options, .prog_fd = program.get()};
    if (bpf_tc_hook_create(&hook) < 0 || bpf_tc_attach(&hook, &options) < 0) {
      FailErrno(
          "cannot attach an eBPF classifier, which needs CONFIG_NET_CLS_BPF and "
          "CONFIG_NET_SCH_INGRESS");
    }
  }).get();
}

}  // namespace dsec::network
