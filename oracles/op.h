#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "spmdcheck/core/error.h"
#include "spmdcheck/oracles/call.h"
#include "spmdcheck/oracles/choices.h"

namespace spmdcheck {

class FormulaCall;

/// The values that an input may be given.
enum class Domain : uint8_t {
  any,
  positive,
  keys,            ///< compared along `dim`, so ties are planted and counted
  index,           ///< positions along `dim` of the input named by `into`; along dim 0 if the op has no `dim`
  distinct_index,  ///< the same, with no repeats along `dim`
  class_index,     ///< positions along dim 1 of the input named by `into`; along dim 0 if it has no other
  nonzero,
  truths,  ///< tested for non-zero, so at times all but one have the same answer
  mask,    ///< any, and bool unless a claim says otherwise
  sorted,  ///< any, in rising order
};

constexpr bool is_index(Domain domain) {
  return domain == Domain::index || domain == Domain::distinct_index || domain == Domain::class_index;
}

inline constexpr int kMaxInputs = 16;

struct InputSpec {
  std::string name;
  Domain domain = Domain::any;
  std::string into = {};
  bool optional = false;
  /// Values outside its domain that the input is meant to hold, such as -inf in logits, or -100 for a label
  /// to ignore. They are drawn as single elements, and as runs, rows and whole pieces.
  std::vector<double> specials = {};
  /// For an index: a negative one counts from the end.
  bool wraps = false;
  /// The fewest dims that a user's kernel is given it with, if a framework needs more than the oracle does.
  int least_kernel_ndim = 0;
  /// A kernel is given no NaN and no stray infinity in it, since right ones differ on those.
  bool finite = false;
};

enum class AttrKind : uint8_t {
  boolean,
  integer,
  real,
  text,
  dim,            ///< an integer: a dim of the first input, which may count from the end
  dims,           ///< a reduction's dims: an integer, a list, or None or [] for all
  output_shape,   ///< a list: the first output's shape, of which each rank is given its own piece
  optional_real,  ///< a real, or None
  new_dim,      ///< an integer: where a dim is inserted among the first input's, which may count from the end
  integers,     ///< an integer, a list or None
  permutation,  ///< a list of the first input's dims, which may count from the end
};

struct AttrSpec {
  std::string name;
  AttrKind kind;
  /// The default. Without one, the attribute is required.
  std::optional<AttrValue> fallback = {};
  /// Of `integers`, if not 0: how many. One integer stands for all of them, and a list of one is an integer.
  int length = 0;
  std::vector<std::string> aliases = {};
  /// A kernel that does not name it is tried only at the default.
  bool is_opt_in = false;
};

/// Which answers count as equal, for an op that picks elements of its first input by their order along `dim`.
/// Its last output holds their indices, and its first, if it has two, their values.
struct TieRule {
  /// Otherwise the picks may come in any order.
  bool sorted = true;
  /// Otherwise any of several equal keys may be picked.
  bool stable = false;
};

/// An op: its signature, its dense meaning, and how to draw calls to it. Its functions run on many threads
/// at once.
struct Op {
  std::string name;
  std::vector<InputSpec> inputs;
  std::vector<AttrSpec> attrs = {};
  std::vector<std::string> outputs = {"output"};
  /// The oracle, in two parts: the outputs' shapes and dtypes, and then their values, written over zeros.
  /// Each throws OpError for arguments that the op rejects.
  std::function<OutputTypes(const TypeCall&)> types = {};
  std::function<void(const OpCall&, Outputs&)> compute = {};
  /// Or in one part, which cannot be run on types alone, or on symbols.
  std::function<Outputs(const OpCall&)> run = {};
  /// The generator: any shapes, dtypes and attributes that the op allows. Values follow from each input's
  /// domain.
  std::function<Sketch(Choices&)> draw;
  /// True if it only copies and compares values, so that no rounding needs to be allowed for.
  bool copies = false;
  /// Optional. Throws OpError for a whole call that makes no sense, though a rank could run it on its pieces.
  std::function<void(const OpCall&)> check_whole = {};
  /// Optional, for an op that does not just copy. True if, with these attributes, every result is one of the
  /// values or attributes given, up to its sign and dtype. A kernel must then get it exactly.
  std::function<bool(const Attrs&)> selects = {};
  /// Optional. Without it, a kernel must give the oracle's own answer.
  std::function<TieRule(const Attrs&)> ties = {};
  /// For an op that takes a list of tensors: its entry for this many inputs, from 1 to kMaxInputs.
  std::function<Op(int count)> with_inputs = {};
  /// For an op that gives a list: its entry for this many outputs. Its `types` then says how many a call has.
  std::function<Op(int count)> with_outputs = {};
  /// Optional, for an op whose right kernels round terms that no change to the inputs shows. Writes, over
  /// zeros, the sum of those terms' magnitudes for each element of the outputs.
  std::function<void(const OpCall&, Outputs&)> term_sizes = {};
  /// Optional. Its meaning for every size, without which its rules cannot be proved; see formula.h.
  std::function<void(FormulaCall&)> formula = {};
};

/// The position of the input so named, or -1.
int input_position(const Op& op, std::string_view name);
std::vector<std::string> input_names(const Op& op);
/// Null if there is none so named.
const AttrSpec* find_attr(const Op& op, std::string_view name);

/// As in "topk(input; k, dim=-1, largest=True, sorted=True) -> values, indices".
std::string signature(const Op& op);

/// Runs the generator, adds default attributes, and at times makes `dim` negative.
/// Throws std::logic_error if what it drew does not fit the signature.
Sketch draw_sketch(const Op& op, Choices& choices);

/// Runs the oracle. Throws OpError if it rejects the call, NoSymbolicForm if it cannot take the call's
/// symbols, and std::logic_error if it fails in any other way.
Outputs run_op(const Op& op, const OpCall& call);

}  // namespace spmdcheck
