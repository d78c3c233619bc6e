#pragma once

#include <stdexcept>

namespace spmdcheck {

/// An op rejects its arguments. On one rank's pieces, that refutes the rule.
class OpError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A rule, claim, file or option is malformed. The message is ready to show.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace spmdcheck
