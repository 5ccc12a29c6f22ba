#include "launcher/backends/vm/qemu/command.h"

#include <numeric>

#include "base/process.h"
#include "base/text.h"
#include "launcher/backends/vm/boot/records/boot_checks.h"
#include "launcher/backends/vm/guest/protocol.h"
#include "launcher/backends/vm/qemu/paths.h"

namespace dsec {
namespace {

constexpr size_t kDiskSlot = 4;
constexpr size_t kFirstLayerSlot = 8;
constexpr size_t kFunctionsInSlot = 8;

std::string PlaceOfLayer(size_t slot) {
  return fmt::format("{:02x}.{}", kFirstLayerSlot + slot / kFunctionsInSlot,
                     slot % kFunctionsInSlot);
}

class CommandLine {
 public:
  explicit CommandLine(const VmParts& parts) : parts_(parts), hardware_(parts.hardware) {}

  std::vector<std::string> Build() && {
    AddMachine();
    AddMemory();
    AddChannels();
    hardware_.has_agent ? AddVirtioDevices() : AddCommonDevices();
    if (parts_.boot) AddKernel();
    if (parts_.is_restored) Add("-incoming", "defer");
    return std::move(words_);
  }

 private:
  // Values are not escaped, because none contains text from a user.
  template <typename... Args>
  void Add(const char* option, fmt::format_string<Args...> format, Args&&... args) {
    words_.emplace_back(option);
    words_.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  void AddMachine() {
    // The name may come from another node.
    if (hardware_.machine.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") !=
        std::string::npos)
      Fail("'{}' is not the name of a machine", Printable(hardware_.machine));
    Add("-machine", "{},memory-backend=ram,usb=off,vmport=off,smm=off,smbus=off,mem-merge=off,{}",
        hardware_.machine, hardware_.has_agent ? "sata=off" : "graphics=off");
    // TCG gets one thread. With a thread for each core, QEMU 7.2 may keep running code that another
    // core has patched.
    Add("-accel", "{}", hardware_.kvm ? "kvm" : "tcg,tb-size=128,thread=single");
    // Five-level page tables (la57) only slow an emulated guest down.
    Add("-cpu", "{}", hardware_.kvm ? "host" : "max,la57=off");
    Add("-smp", "{}", hardware_.cores);
    Add("-display", "none");
    Add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    // If a guest with an agent reboots, its sandbox is lost, so QEMU should exit.
    if (hardware_.has_agent) words_.emplace_back("-no-reboot");
  }

  void AddMemory() {
    const uint64_t layers = std::reduce(hardware_.layer_bytes.begin(), hardware_.layer_bytes.end());
    Add("-m", "{}B,maxmem={}B", hardware_.ram_bytes, hardware_.ram_bytes + layers);
    std::string kind = "memory-backend-ram";
    if (parts_.ram) {
      kind =
          fmt::format("memory-backend-file,mem-path={},share={}", qemu::kRam, !parts_.is_restored);
    }
    Add("-object", "{},id=ram,size={},merge={}", kind, hardware_.ram_bytes, parts_.merges_pages);
  }

  void AddChannels() {
    Add("-chardev", "pipe,id=console,path={}", qemu::kConsolePipes);
    Add("-serial", "chardev:console");
    Add("-chardev", "socket,id=port,path={},server=on,wait=off", qemu::kPortSocket);
    Add("-chardev", "socket,id=monitor,path={},server=on,wait=off", qemu::kMonitorSocket);
    Add("-mon", "chardev=monitor,mode=control");
    // User-mode networking connects from QEMU's container, so the sandbox's network policy applies.
    Add("-netdev", "user,id=net,net={}/{},host={},dns={},dhcpstart={},ipv6-net={}/{},ipv6-host={}",
        guest::kNetwork, guest::kNetmask, guest::kGateway, guest::kResolver, guest::kAddress,
        guest::kNetwork6, guest::kPrefixLength6, guest::kGateway6);
  }

  void AddDisk(const char* format) {
    // Flushes are skipped, because the disk either ends with the VM or is synced by a pause.
    // Locking is off, because the lock would outlive a pause that was killed midway.
    Add("-blockdev",
        "driver={},node-name=disk,cache.no-flush=on,file.driver=file,file.filename={},"
        "file.locking=off",
        format, qemu::kDisk);
  }

  void AddVirtioDevices() {
    Add("-device", "virtio-serial-pci,addr=2,max_ports=2");
    Add("-device", "virtserialport,chardev=port");
    Add("-device", "virtio-net-pci,addr=3,netdev=net,romfile=");
    AddDisk("raw");
    Add("-device", "virtio-blk-pci,addr={},drive=disk,werror=report,num-queues=1", kDiskSlot);
    // A page that the guest has returned reads as it is in the template, so page poisoning is off.
    if (hardware_.reclaims)
      Add("-device", "virtio-balloon-pci,addr=5,free-page-reporting=on,page-poison=off");
    for (size_t slot = 0; slot < hardware_.layer_bytes.size(); ++slot) AddLayer(slot);
  }

  void AddLayer(size_t slot) {
    const std::string place = fmt::format("addr={},multifunction=on", PlaceOfLayer(slot));
    if (hardware_.dax) {
      // With share=on, QEMU leaves the layer out of a saved VM.
      Add("-object",
          "memory-backend-file,id=layer{},mem-path={},size={},align=2M,share=on,readonly=on,"
          "merge=off",
          slot, qemu::LayerPath(slot), hardware_.layer_bytes[slot]);
      Add("-device", "virtio-pmem-pci,{},memdev=layer{}", place, slot);
    } else {
      Add("-blockdev", "driver=file,node-name=layer{},filename={},read-only=on,locking=off", slot,
          qemu::LayerPath(slot));
      Add("-device", "virtio-blk-pci,{},drive=layer{},num-queues=1", place, slot);
    }
  }

  void AddCommonDevices() {
    AddDisk("qcow2");
    Add("-device", "ide-hd,drive=disk,werror=report");
    Add("-device", "e1000,netdev=net,romfile=");
    Add("-device", "VGA");
  }

  void AddKernel() {
    std::string line =
        "console=ttyS0 quiet panic=-1 reboot=t net.ifnames=0 tsc=reliable no_timer_check "
        "i8042.nokbd i8042.noaux cryptomgr.notests";
    // Where DAMON gathers statistics from boot, nothing else may use it.
    line += " damon_stat.enabled=0";
    // Emulated code does not execute speculatively, so the mitigations would only cost time.
    if (!hardware_.kvm) line += " mitigations=off";
    // Hide cmpxchg16b. In QEMU 7.2 it may corrupt the flags from which the kernel restores
    // interrupts.
    if (!hardware_.kvm) line += " clearcpuid=141";
    if (hardware_.reclaims) line += " page_reporting.page_reporting_order=5";
    Add("-kernel", "{}", qemu::kKernel);
    Add("-initrd", "{}", qemu::kInitramfs);
    Add("-append", "{}", line);
  }

  const VmParts& parts_;
  const Hardware& hardware_;
  std::vector<std::string> words_ = {qemu::FindEmulator(), "-nodefaults", "-no-user-config", "-S"};
};

}  // namespace

std::string Qemu::AddressOfDisk() { return fmt::format("0000:00:{:02x}.0", kDiskSlot); }
std::string Qemu::AddressOfLayer(size_t slot) { return "0000:00:" + PlaceOfLayer(slot); }

Path qemu::FindProgram(const std::string& name, std::string_view package) {
  const std::optional<Path> found = FindOnPath(name);
  if (!found) Fail("VMs need {}; run `apt-get install {}`", name, package);
  Path program = canonical(*found);
  if (!program.native().starts_with("/usr/")) {
    Fail("{} is outside /usr, which is all that a VM's container sees; run `apt-get install {}`",
         program.native(), package);
  }
  return program;
}

Path qemu::FindEmulator() {
  RequireVmArchitecture();
  return FindProgram("qemu-system-x86_64", "qemu-system-x86");
}

std::vector<std::string> qemu::CommandFor(const VmParts& parts) {
  return CommandLine(parts).Build();
}

}  // namespace dsec
