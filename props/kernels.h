// Checking your own code against an op's oracle, as `spmdcheck kernels` does.
//
// The code runs in child processes, so a crash is a finding, and nothing that it changes is seen by the
// caller. These functions fork: call them while no other thread is at work. They throw InputError for a
// faulty argument.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "spmdcheck/props/check.h"

namespace spmdcheck {

/// `function` is given what the oracle is given, and must return outputs of the same shapes and dtypes.
/// `guard` limits the cases, in the language of rules.
Result check_function(std::string_view op, const std::function<Outputs(const OpCall&)>& function,
                      std::string_view guard = {}, const Options& options = {});

/// A CUDA file, in the emulator. `op_or_rule` is an op's name, or the rule of a sharded kernel.
Result check_source(const std::string& path, std::string_view op_or_rule, std::string_view guard = {},
                    const Options& options = {});

}  // namespace spmdcheck
