// PTX in the form that is executed. Nothing here changes once it is loaded, so all ranks share it.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "spmdcheck/kernels/ptx/syntax/syntax.h"

namespace spmdcheck::emulator {

using ptx::Space;
using ptx::Type;

inline constexpr unsigned kLanes = 32;
inline constexpr unsigned kMostThreads = 1024;
/// A bit for each lane of a warp.
using Lanes = uint32_t;
inline constexpr Lanes kAllLanes = ~Lanes{0};

// A device's addresses. The host maps none of them, so it cannot use one unnoticed.

/// A local address has the number of its variable above these bits, and below them an offset in its thread's
/// stack plus kLocalBias.
inline constexpr int kLocalBits = 24;
inline constexpr uint64_t kLocalBias = 1 << 22;
inline constexpr uint64_t kLocalWindow = uint64_t{0x11} << 40;
inline constexpr uint64_t kFunctionWindow = uint64_t{0x1e} << 40;
/// Each shared variable has this many bits to itself, so that an overrun meets nothing.
inline constexpr int kSharedBits = 18;
inline constexpr uint64_t kSharedWindow = uint64_t{0x1f} << 40;
/// The same for each allocation; a larger one takes several slots.
inline constexpr int kSlotBits = 30;
inline constexpr uint64_t kGlobalWindow = uint64_t{0x20} << 40;
inline constexpr uint64_t kSlots = 1 << 15;
/// Slots start at unlike offsets, and no better aligned than cudaMalloc promises.
constexpr uint64_t address_of_slot(uint64_t slot) {
  return kGlobalWindow + (slot << kSlotBits) + (uint64_t{1} << 28) + (slot * 40'503 % 65'521 << 12) + 256;
}
/// It holds a launch's arguments. Variables follow it.
inline constexpr uint64_t kArgumentSlot = 0;
/// All `extern __shared__` arrays are this one.
inline constexpr uint32_t kDynamicShared = 1;
/// What a GPU sets aside in each block, and cooperative groups use.
inline constexpr uint32_t kReservedShared = 2;
inline constexpr uint32_t kReservedSharedBytes = 1024;

/// A line of the user's, by its number in `Lines`. 0 is nowhere.
using Place = uint16_t;

/// Where registers are. Each has a value for every lane, but for a predicate, which is one `Lanes`.
enum class Bank : uint8_t {
  predicates,
  narrow,     ///< up to 32 bits
  wide,       ///< 64 bits
  temporary,  ///< of any width, and dead at the end of its basic block, so all warps share them
  constants,
};
inline constexpr size_t kWarpBanks = 3;

struct Operand {
  /// In bytes; until registers are allocated, a register's number.
  uint32_t offset = 0;
  Bank bank = Bank::constants;
  /// For each lane: 4 or 8, or 0 for a predicate.
  uint8_t bytes = 0;
};

enum class Rounding : uint8_t { nearest, zero, down, up, away };
/// Who an atomic or a fence is for. The system counts as the device.
enum class Scope : uint8_t { device, block };

/// How memory is accessed. From `as_volatile` on, an access is strong: it may run alongside other strong
/// ones.
enum class AccessMode : uint8_t {
  plain,
  as_volatile,
  atomic,    ///< an atomic load or store, or an update that a plain read may watch, such as a maximum
  counting,  ///< an update that a plain read may not watch, such as a sum
};

/// What the analyses need to know of an instruction.
enum class Role : uint8_t {
  other,
  comparison,
  load,
  store,
  update,
  copy,
  choice,
  sum,
  difference,
  product,  ///< plus its third input, if it has one
  shift,
  truncation,  ///< an `and` that keeps 32 bits of an offset
};

struct Launch;
struct Instruction;
/// Runs an instruction on some lanes of the running warp.
using Handler = void (*)(Launch&, const Instruction&, Lanes);
/// The result for one lane, from the bits of its inputs.
using Scalar = uint64_t (*)(const Instruction&, const uint64_t*);

struct Instruction {
  Handler run = nullptr;
  /// Outputs, and then inputs. An address is the first input.
  std::vector<Operand> operands = {};
  /// All lanes, for a branch that is taken where its input is false, or a predicate that is negated.
  Lanes flip = 0;
  /// All lanes, if it has no effect but on temporaries; it is quicker to compute them than to spare them.
  Lanes spare = 0;
  bool is_pure = false;
  uint8_t outputs = 0;
  Role role = Role::other;
  Type type = Type::none;
  Type from = Type::none;
  /// Which of several like operations it is.
  uint8_t variant = 0;

  Scalar scalar = nullptr;
  Rounding rounding = Rounding::nearest;
  bool flushes = false;
  bool saturates = false;
  bool stays_finite = false;
  bool clamps_at_zero = false;
  bool keeps_nan = false;

  Space space = Space::generic;
  AccessMode mode = AccessMode::plain;
  Scope scope = Scope::device;
  bool acquires = false;
  bool releases = false;
  /// Through the read-only cache: `ld.global.nc`.
  bool is_noncoherent = false;
  /// Of a barrier: all threads must come to this very instruction.
  bool is_aligned = false;
  int64_t offset = 0;

  /// The innermost line of the user's that it was inlined from, and how many such lines there are.
  Place place = 0;
  uint8_t depth = 0;
  /// CUB and Thrust read memory that nothing has written, and then ignore it. A struct is copied with its
  /// padding.
  bool may_read_garbage = false;
  /// In cooperative groups' reductions all lanes store their result, and a tie may differ in its bits.
  bool may_collide = false;
  /// Unique in its program.
  uint32_t id = 0;
  /// An opcode or an external function, for messages.
  std::string_view text = {};

  std::span<const Operand> inputs() const { return std::span(operands).subspan(outputs); }
};

/// How a basic block ends.
enum class Exit : uint8_t {
  jump,
  branch,  ///< to `targets[1]` where its first input is true
  table,   ///< to `targets[1 + its first input]`
  call,
  back,  ///< out of its function
  quit,  ///< out of its kernel
  barrier,
  warp_operation,
  active_mask,
};

/// A register, or for an array, bytes of the stack; or bytes of a kernel's arguments.
struct Parameter {
  Operand reg;
  bool is_register = false;
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

struct Function;

struct BasicBlock {
  std::vector<Instruction> instructions;
  Exit exit = Exit::jump;
  /// The operands of the exit.
  Instruction last;
  /// By default, it goes on to the first.
  std::vector<uint32_t> targets;
  /// Null for a call through a pointer, which is the last input.
  const Function* callee = nullptr;
  /// Of a call. Those that are registers are the operands of `last`, in order.
  std::vector<Parameter> results;
  std::vector<Parameter> arguments;
  /// What running it costs, apart from its accesses to memory.
  int32_t steps = 1;
  /// Other threads may be let in before it, since it starts with an atomic, a fence or the like.
  bool may_wait = false;
  /// A thread that runs it has come to its kernel's closing brace.
  bool is_end = false;
  /// Unique in its program.
  uint32_t id = 0;
  /// The coverage points of its lines, and of the two ways out of a branch; see `Lines`.
  std::vector<uint32_t> points;
  std::array<uint32_t, 2> ways = {};
};

struct Extent {
  uint32_t begin;
  uint32_t end;
};

struct Function {
  std::string name;
  bool is_kernel = false;
  int64_t most_threads = 0;
  std::vector<Parameter> results;
  std::vector<Parameter> parameters;
  std::vector<BasicBlock> blocks;
  std::array<uint32_t, kWarpBanks> bank_bytes = {};
  uint32_t temporary_bytes = 0;
  std::vector<uint64_t> constants;
  /// Registers that may be read before they are written.
  std::vector<Operand> unset;
  uint32_t stack_bytes = 0;
  /// The variables in its frame of the stack.
  std::vector<Extent> locals;

  // For a kernel, these take in all that it may call.
  std::vector<uint32_t> shared;
  /// It reads what other threads may be writing, so it may wait for them.
  bool polls = false;
  bool has_strong_loads = false;
  bool has_fences = false;
};

struct GlobalVariable {
  std::string symbol;
  std::string name;
  size_t unit = 0;
  size_t bytes = 0;
  /// The rest is zeros.
  std::vector<std::byte> initial = {};
};

struct SharedVariable {
  std::string name;
  uint32_t bytes = 0;
};

/// The user's lines, and the coverage points on them.
class Lines {
 public:
  /// A line that ran, or one way out of one of its branches, which are numbered from 0.
  struct Point {
    Place place;
    int way;
    auto operator<=>(const Point&) const = default;
  };

  /// `name_of` gives the path to show for a file, or nothing for a library's.
  explicit Lines(std::function<std::string(std::string_view)> name_of) : name_of_(std::move(name_of)) {}

  std::string name_of(std::string_view path) const { return name_of_(path); }
  Place place(const std::string& file, uint32_t line);
  uint32_t point(Place place, int way = -1);

  /// By place.
  std::vector<std::pair<std::string, uint32_t>> places = {{}};
  /// The first is none.
  std::vector<Point> points = {{}};

 private:
  std::function<std::string(std::string_view)> name_of_;
  std::map<std::pair<std::string, uint32_t>, Place> place_numbers_;
  std::map<Point, uint32_t> point_numbers_;
};

/// The device code of a module, optimised or not.
struct Program {
  /// The texts must outlive this. Throws ptx::SyntaxError.
  Program(std::span<const std::string> units, bool is_optimised, Lines& lines);

  /// Null if that unit has no such kernel.
  const Function* kernel(size_t unit, std::string_view symbol) const;
  /// Its slot, or 0.
  uint64_t variable(size_t unit, std::string_view symbol) const;

  bool is_optimised;
  std::deque<Function> functions;
  /// From the slot after kArgumentSlot.
  std::vector<GlobalVariable> variables;
  /// By the top bits of their addresses.
  std::vector<SharedVariable> shared = {
      {}, {"dynamic shared memory"}, {"reserved shared memory", kReservedSharedBytes}};
  /// By id.
  std::vector<const BasicBlock*> blocks;
  uint32_t instruction_count = 0;

 private:
  std::map<std::pair<size_t, std::string>, const Function*> kernels_;
};

}  // namespace spmdcheck::emulator
