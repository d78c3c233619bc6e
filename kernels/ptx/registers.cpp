// PTX has a new register for nearly every value. Most are dead at the end of their basic block, and those
// share a few places that stay in the cache.
#include <algorithm>
#include <array>
#include <utility>

#include "spmdcheck/kernels/ptx/lowering.h"

namespace spmdcheck::emulator {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

struct Register {
  uint32_t block = kNone;
  /// Its number among those that outlive a block.
  uint32_t lasting = kNone;
  size_t last_use = 0;
  bool is_placed = false;
  Operand place = {};
};

bool is_register(const Operand& operand) { return operand.bank != Bank::constants; }
uint32_t size_of(int bytes) { return bytes == 0 ? uint32_t{sizeof(Lanes)} : bytes * kLanes; }

/// Inputs come before outputs, as they are read before those are written.
template <class F>
void for_each_register(Instruction& instruction, const F& f) {
  const size_t count = instruction.operands.size();
  for (size_t i = 0; i < count; ++i) {
    const size_t at = (i + instruction.outputs) % count;
    if (is_register(instruction.operands[at])) f(instruction.operands[at], at < instruction.outputs);
  }
}

class Allocation {
 public:
  Allocation(Function& function, std::span<const uint8_t> bytes)
      : function_(function), bytes_(bytes), registers_(bytes.size()) {}

  void run() {
    for (std::vector<Parameter>* list : {&function_.results, &function_.parameters}) {
      for (const Parameter& each : *list) {
        if (each.is_register) keep(each.reg.offset);
      }
    }
    for (uint32_t number = 0; number < function_.blocks.size(); ++number) classify(number);
    find_unset();
    for (std::vector<Parameter>* list : {&function_.results, &function_.parameters}) {
      for (Parameter& each : *list) {
        if (each.is_register) each.reg = registers_[each.reg.offset].place;
      }
    }
    for (BasicBlock& block : function_.blocks) place(block);
  }

 private:
  void keep(uint32_t number) {
    Register& reg = registers_[number];
    if (reg.lasting != kNone) return;
    const int bank = bytes_[number] / 4;
    reg.lasting = lasting_.size();
    reg.place = {function_.bank_bytes[bank], static_cast<Bank>(bank), bytes_[number]};
    function_.bank_bytes[bank] += size_of(bytes_[number]);
    lasting_.push_back(number);
  }

  void classify(uint32_t number) {
    BasicBlock& block = function_.blocks[number];
    // Other warps may run before an exit that waits has used its operands.
    const bool waits = block.exit > Exit::call;
    for (size_t i = 0; i <= block.instructions.size(); ++i) {
      const bool is_exit = i == block.instructions.size();
      for_each_register(is_exit ? block.last : block.instructions[i],
                        [&](const Operand& operand, bool writes) {
                          Register& reg = registers_[operand.offset];
                          if (reg.block == kNone && writes) reg.block = number;
                          if (reg.block != number || (is_exit && (waits || writes))) keep(operand.offset);
                          reg.last_use = i;
                        });
    }
  }

  /// Those that are live where the function starts.
  void find_unset() {
    const size_t words = lasting_.size() / 64 + 1;
    std::vector<uint64_t> live(function_.blocks.size() * words);
    std::vector<uint64_t> now(words);
    const auto step_back = [&](Instruction& instruction) {
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        const Operand& operand = instruction.operands[i];
        const uint32_t bit = is_register(operand) ? registers_[operand.offset].lasting : kNone;
        if (bit == kNone) continue;
        now[bit / 64] &= ~(uint64_t{1} << bit % 64);
        now[bit / 64] |= uint64_t{i >= instruction.outputs} << bit % 64;
      }
    };
    for (bool changed = true; std::exchange(changed, false);) {
      for (size_t number = function_.blocks.size(); number-- > 0;) {
        BasicBlock& block = function_.blocks[number];
        std::ranges::fill(now, 0);
        for (const uint32_t target : block.targets) {
          for (size_t word = 0; word < words; ++word) now[word] |= live[target * words + word];
        }
        step_back(block.last);
        std::for_each(block.instructions.rbegin(), block.instructions.rend(), step_back);
        const std::span<uint64_t> own = std::span(live).subspan(number * words, words);
        changed |= !std::ranges::equal(now, own);
        std::ranges::copy(now, own.begin());
      }
    }
    for (size_t bit = 0; bit < lasting_.size(); ++bit) {
      const auto is_it = [&](const Parameter& each) {
        return each.is_register && each.reg.offset == lasting_[bit];
      };
      if ((live[bit / 64] >> bit % 64 & 1) != 0 && std::ranges::none_of(function_.parameters, is_it))
        function_.unset.push_back(registers_[lasting_[bit]].place);
    }
  }

  void place(BasicBlock& block) {
    std::array<std::vector<uint32_t>, kWarpBanks> free;
    std::vector<Register*> dying;
    uint32_t used = 0;
    for (size_t i = 0; i <= block.instructions.size(); ++i) {
      Instruction& instruction = i == block.instructions.size() ? block.last : block.instructions[i];
      for_each_register(instruction, [&](Operand& operand, bool writes) {
        Register& reg = registers_[operand.offset];
        if (reg.lasting != kNone) {
          if (writes) instruction.spare = 0;
        } else if (!std::exchange(reg.is_placed, true)) {
          std::vector<uint32_t>& places = free[operand.bytes / 4];
          if (places.empty())
            places.push_back(std::exchange(used, used + std::max(size_of(operand.bytes), 32U)));
          reg.place = {places.back(), Bank::temporary, operand.bytes};
          places.pop_back();
        }
        if (reg.lasting == kNone &&
            std::exchange(reg.last_use, reg.last_use == i ? SIZE_MAX : reg.last_use) == i)
          dying.push_back(&reg);
        operand = reg.place;
      });
      for (const Register* reg : dying) free[reg->place.bytes / 4].push_back(reg->place.offset);
      dying.clear();
    }
    function_.temporary_bytes = std::max(function_.temporary_bytes, used);
  }

  Function& function_;
  std::span<const uint8_t> bytes_;
  std::vector<Register> registers_;
  std::vector<uint32_t> lasting_;
};

}  // namespace

void allocate_registers(Function& function, std::span<const uint8_t> registers) {
  Allocation(function, registers).run();
}

}  // namespace spmdcheck::emulator
