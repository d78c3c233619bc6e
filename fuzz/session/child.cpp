#include <unistd.h>

#include <csignal>

#include "spmdcheck/fuzz/session/session.h"

namespace spmdcheck::detail {

Child::Child(const std::function<std::string()>& work)
    : process_(
          [&, parent = getpid()] {
            die_with_parent();
            if (getppid() != parent) _exit(1);
            // MPI has handlers of its own for some of these.
            for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGSEGV, SIGABRT, SIGBUS, SIGFPE})
              std::signal(number, SIG_DFL);
            dup2(printed_.descriptor(), STDOUT_FILENO);
            dup2(printed_.descriptor(), STDERR_FILENO);
            write_to(answer_.descriptor(), work());
          },
          /*own_group=*/true) {}

void nap() { usleep(3000); }

}  // namespace spmdcheck::detail
