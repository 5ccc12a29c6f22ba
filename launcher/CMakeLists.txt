dsec_folders(
  http network container/seccomp backends/vm/boot/records limits agent fleet/placer container
  backends/vm/guest run backends backends/container backends/fncall backends/vm/boot runtime
  backends/vm/qemu backends/vm backends/vm/jail api fleet)
