// A whole operating system. On the serial port it says "booted". Then it answers each key with the
// first byte of the disk's second sector, and writes the key there.
  .code16
  .set kPort, 0x3f8
  .set kSector, 0x8000
start:
  xor %ax, %ax
  mov %ax, %ds
  mov %ax, %es
  // On each tick of its clock, the BIOS would take keys from the port too.
  mov $0xff, %al
  out %al, $0x21
  mov $(0x7c00 + greeting - start), %si
1:
  lodsb
  call put
  cmp $'\n', %al
  jne 1b
next:
  pause
  mov $(kPort + 5), %dx
  in %dx, %al
  test $1, %al
  jz next
  mov $0x0201, %ax
  call transfer
  mov $kPort, %dx
  in %dx, %al
  xchg %al, kSector
  push %ax
  mov $0x0301, %ax
  call transfer
  pop %ax
  call put
  jmp next
put:
  mov $kPort, %dx
  out %al, %dx
  ret
transfer:
  mov $kSector, %bx
  mov $2, %cx
  mov $0x80, %dx
  int $0x13
  ret
greeting:
  .ascii "booted\n"
  .org 510
  .word 0xaa55
