#pragma once

#include "commands.h"

namespace spmdcheck::cli {

/// Throws InputError if an output flag would overwrite an input, another output, or a file of another kind.
void vet_outputs(const Invocation& invocation);

}  // namespace spmdcheck::cli
