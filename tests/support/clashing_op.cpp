// A plugin that takes the name of a built-in op.

#include "spmdcheck/oracles/registry.h"

namespace {

const spmdcheck::OpRegistration kClash(spmdcheck::op_named("gather"));

}  // namespace
