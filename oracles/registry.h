#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/oracles/op.h"

namespace spmdcheck {

/// Null if there is none so named. It also takes PyTorch's names, such as "aten.view.default" and
/// "_foreach_add". Ops live as long as the program.
const Op* find_op(std::string_view name);
/// Throws InputError, with the nearest name, if there is none so named.
const Op& op_named(std::string_view name);
/// The op's entry for a call with this many inputs: itself, unless it takes a list.
const Op& op_with_inputs(const Op& op, size_t count);
/// The same, for one that gives a list.
const Op& op_with_outputs(const Op& op, size_t count);
/// Sorted by name. The `_foreach_` forms are left out.
std::vector<const Op*> all_ops();

/// Throws InputError if the name is taken or the signature is malformed.
void register_op(Op op);

/// Loads a shared library, whose OpRegistration objects add its ops. Throws InputError.
void load_plugin(const std::string& path);

/// Registers an op as a program or plugin starts: `static const OpRegistration kMine(my_op());`
/// Nothing can catch an error that early, so `load_plugin` or the next look-up throws it.
class OpRegistration {
 public:
  /// Raised when a struct that an op uses changes its layout, so that a stale plugin is told to rebuild.
  static constexpr int kAbi = 5;

  explicit OpRegistration(const Op& op, int abi = kAbi) noexcept;
};

}  // namespace spmdcheck
