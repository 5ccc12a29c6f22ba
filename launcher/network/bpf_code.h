// Just enough of an eBPF assembler for the filter, so that building needs no compiler for eBPF.
#pragma once

#include <linux/bpf.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace dsec::network {

// A call takes r1 to r5 and spoils them, and leaves its result in r0.
enum Register : uint8_t { kR0, kR1, kR2, kR3, kR4, kR5, kR6, kR7, kR8, kR9, kFrame };

// Sizes are like BPF_W, operations like BPF_ADD, and conditions like BPF_JEQ.
class BpfCode {
 public:
  // A place that jumps lead forward to.
  struct Label {
    std::vector<size_t> jumps;
  };

  void Set(Register to, int value) { Compute(BPF_MOV, to, value); }
  void Copy(Register to, Register from) { Add(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0); }
  void Compute(int operation, Register to, int value) {
    Add(BPF_ALU64 | operation, to, kR0, 0, value);
  }
  void SetMap(Register to, int map) {
    Add(BPF_LD | BPF_DW, to, Register{BPF_PSEUDO_MAP_FD}, 0, map);
    Add(0, kR0, kR0, 0, 0);
  }
  void PointAtStack(Register to, int offset) {
    Copy(to, kFrame);
    Compute(BPF_ADD, to, offset);
  }

  void Load(int size, Register to, Register base, ptrdiff_t offset) {
    Add(BPF_LDX | BPF_MEM | size, to, base, offset, 0);
  }
  void Store(int size, Register base, ptrdiff_t offset, Register from) {
    Add(BPF_STX | BPF_MEM | size, base, from, offset, 0);
  }
  void StoreOnStack(int size, int offset, int value) {
    Add(BPF_ST | BPF_MEM | size, kFrame, kR0, offset, value);
  }

  void Call(bpf_func_id helper) { Add(BPF_JMP | BPF_CALL, kR0, kR0, 0, helper); }
  void Return(int value) {
    Set(kR0, value);
    Add(BPF_JMP | BPF_EXIT, kR0, kR0, 0, 0);
  }

  void Jump(Label& to) { JumpIf(kR0, BPF_JA, 0, to); }
  void JumpIf(Register left, int condition, int right, Label& to) {
    to.jumps.push_back(instructions_.size());
    Add(BPF_JMP | condition, left, kR0, 0, right);
  }
  void JumpIf(Register left, int condition, Register right, Label& to) {
    to.jumps.push_back(instructions_.size());
    Add(BPF_JMP | condition | BPF_X, left, right, 0, 0);
  }
  void Place(const Label& label) {
    for (const size_t jump : label.jumps) {
      instructions_[jump].off = static_cast<int16_t>(instructions_.size() - jump - 1);
    }
  }

  const std::vector<bpf_insn>& instructions() const { return instructions_; }

 private:
  void Add(int code, Register to, Register from, ptrdiff_t offset, int value) {
    instructions_.push_back({static_cast<uint8_t>(code), static_cast<uint8_t>(to & 0xF),
                             static_cast<uint8_t>(from & 0xF), static_cast<int16_t>(offset),
                             value});
  }

  std::vector<bpf_insn> instructions_;
};

}  // namespace dsec::network
