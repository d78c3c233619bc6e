#include "commands.h"

namespace spmdcheck::cli {

ExitStatus report_command(const Invocation& /*invocation*/) { return kFault; }

}  // namespace spmdcheck::cli
