#pragma once

#include "commands.h"
#include "spmdcheck/rules/sources/source.h"

namespace spmdcheck::cli {

/// The catalog if there are no arguments.
std::vector<detail::Source> sources_of(const std::vector<Argument>& arguments,
                                       const detail::ErrorSink& errors);

/// The rule files at these paths, vetted.
std::vector<detail::Source> rule_files_at(const std::vector<std::string>& paths,
                                          const detail::ErrorSink& errors);

/// For a command that takes rules or else a kernel: with --source, --rule is the kernel's. Throws InputError.
detail::KernelRequest kernel_request_of(const Invocation& invocation);

}  // namespace spmdcheck::cli
