// Z3 may run past its own limits, so each proof gets a process that can be killed.
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <mutex>
#include <set>

#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/oracles/registry/registry.h"
#include "spmdcheck/oracles/scalar/scalar.h"
#include "spmdcheck/props/prove/prove.h"
#include "spmdcheck/props/prove/solver.h"

namespace spmdcheck::detail {
namespace {

/// Far more than the solver's steps take. They are seconds of the processor, so a busy machine changes
/// nothing.
constexpr rlim_t kSecondsOfProof = 60;

template <class Archive, class T>
void visit_attr(Archive& archive, T& value) {
  size_t index = value.index();
  archive(index);
  if constexpr (!std::is_const_v<T>)
    value = std::array<AttrValue, 6>{AttrValue(), false, int64_t{0}, 0.0, std::string(), Shape()}.at(index);
  std::visit(archive, value);
}

Bytes packed_attempt(const ProofAttempt& attempt, const std::string& error) {
  Packer packer;
  packer(error, attempt.proof.is_proved, attempt.proof.text, attempt.has_gap, attempt.place);
  for (const Example& each : attempt.examples) {
    packer(each.call.inputs, each.ranks, each.d, each.e, each.f, each.side);
    for (const auto& [name, value] : each.call.attrs) visit_attr(packer, value);
  }
  return std::move(packer.packed);
}

ProofAttempt unpacked_attempt(const Op& op, const Bytes& bytes) {
  Unpacker unpacker{bytes};
  ProofAttempt attempt;
  std::string error;
  unpacker(error, attempt.proof.is_proved, attempt.proof.text, attempt.has_gap, attempt.place);
  if (!error.empty()) throw std::logic_error(fmt::format("a proof about {} failed: {}", op.name, error));
  while (!unpacker.rest.empty()) {
    Example& each = attempt.examples.emplace_back();
    unpacker(each.call.inputs, each.ranks, each.d, each.e, each.f, each.side);
    for (const AttrSpec& spec : op.attrs) {
      AttrValue value;
      visit_attr(unpacker, value);
      each.call.attrs.set(spec.name, std::move(value));
    }
  }
  return attempt;
}

Bytes answer_to(const ProofJob& job) {
  try {
    return packed_attempt(job.attempt(), "");
  } catch (const NoSymbolicForm& error) {
    return packed_attempt({{false, fmt::format("no symbolic form: {}", error.what())}}, "");
  } catch (const OutOfSteps& error) {
    return packed_attempt({{false, error.what()}}, "");
  } catch (const std::exception& error) {
    return packed_attempt({}, error.what());
  }
}

class ProofProcess {
 public:
  ProofProcess(const ProofJob& job, size_t position)
      : number(position), ends_(socket_pair()), process_([&] {
          die_with_parent();
          const rlimit limit{kSecondsOfProof, kSecondsOfProof + 1};
          setrlimit(RLIMIT_CPU, &limit);
          send_message(ends_[1], answer_to(job));
        }) {
    close(ends_[1]);
  }
  ProofProcess(const ProofProcess&) = delete;
  ProofProcess& operator=(const ProofProcess&) = delete;
  ~ProofProcess() { close(ends_[0]); }

  pollfd readiness() const { return {ends_[0], POLLIN, 0}; }

  ProofAttempt result(const Op& op) {
    Bytes message;
    if (receive_message(ends_[0], message)) return unpacked_attempt(op, message);
    const Termination end = process_.wait();
    return {.proof = {false, end.signal == SIGXCPU ? "the solver overran its limit, and was killed"
                                                   : "the solver failed; " + to_string(end)},
            .was_cut_short = true};
  }

  size_t number;

 private:
  std::array<int, 2> ends_;
  Process process_;
};

/// The tests do this for the built-in ops, and on far more calls.
void require_true_formula(const Op& op) {
  constexpr int kCalls = 300;
  static std::mutex mutex;
  static std::set<std::string> trusted;
  const std::lock_guard lock(mutex);
  if (trusted.empty()) {
    for (const Op& builtin : builtin_ops()) trusted.insert(builtin.name);
  }
  if (trusted.contains(op.name) || foreach_op(op.name, find_op)) return;
  if (const std::optional<std::string> fault = formula_fault(op, 0, kCalls))
    throw std::logic_error(fmt::format("the formula of {} is not its oracle: {}", op.name, *fault));
  trusted.insert(op.name);
}

}  // namespace

std::vector<ProofAttempt> run_proofs(std::span<const ProofJob> jobs, int processes,
                                     const std::function<void()>& tick) {
  std::vector<ProofAttempt> attempts(jobs.size());
  std::list<ProofProcess> running;
  for (size_t next = 0; next < jobs.size() || !running.empty();) {
    for (; next < jobs.size() && std::ssize(running) < processes; ++next) {
      const Op& op = *jobs[next].op;
      attempts[next].proof.text = fmt::format("no symbolic form: {} has no formula", op.name);
      if (!op.formula) continue;
      require_true_formula(op);
      SolverContext::start_z3();
      running.emplace_back(jobs[next], next);
    }
    std::vector<pollfd> sockets;
    for (const ProofProcess& each : running) sockets.push_back(each.readiness());
    poll(sockets.data(), sockets.size(), sockets.empty() ? 0 : 100);
    auto socket = sockets.begin();
    running.remove_if([&](ProofProcess& each) {
      const bool is_ready = socket++->revents != 0;
      if (is_ready) attempts[each.number] = each.result(*jobs[each.number].op);
      return is_ready;
    });
    if (tick) tick();
  }
  return attempts;
}

}  // namespace spmdcheck::detail
