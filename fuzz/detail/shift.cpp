#include "spmdcheck/fuzz/detail/shift.h"

#include <unistd.h>

#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/fuzz/detail/child.h"
#include "spmdcheck/fuzz/detail/packed_text.h"

namespace spmdcheck::detail {
namespace {

template <class T>
bool has(const std::vector<T>& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

}  // namespace

void Checks::add(int64_t more, const Coverage& coverage) {
  count += more;
  kinds = {kinds[0] + coverage.uneven, kinds[1] + coverage.empty, kinds[2] + coverage.colliding,
           kinds[3] + coverage.tied};
  for (size_t i = 0; i < patterns.size(); ++i) patterns[i] += coverage.patterns[i];
  for (const auto& [mesh, times] : coverage.meshes) {
    const auto at = std::lower_bound(meshes.begin(), meshes.end(), mesh) - meshes.begin();
    if (at == std::ssize(meshes) || meshes[at] != mesh) {
      meshes.insert(meshes.begin() + at, mesh);
      on_mesh.insert(on_mesh.begin() + at, 0);
    }
    on_mesh[at] += times;
  }
}

Coverage Checks::coverage() const {
  Coverage coverage{kinds[0], kinds[1], kinds[2], kinds[3], {}, patterns};
  for (size_t i = 0; i < meshes.size(); ++i) coverage.meshes[meshes[i]] = on_mesh[i];
  return coverage;
}

Shift::Shift(const Brief& brief, Board& board, int report, Features features)
    : brief_(brief),
      board_(board),
      report_file_(report),
      features_(features),
      target_(make_target(brief.target, brief.lore.closed)),
      report_{std::vector<Checks>(brief.target.subjects.size())} {
  board_.phase = Board::Phase::drawing;
}

void Shift::begin() {
  for (const std::string& input : brief_.inputs) run(input);
  Rng rng(brief_.seed);
  sweeping_ = brief_.sweeps;
  for (size_t subject = 0; brief_.sweeps && subject < report_.checks.size(); ++subject) {
    const int64_t cases = brief_.lore.closed[subject] != 0 ? 0 : brief_.target.subjects[subject].first_cases;
    // Some cases cannot be judged, as when they overflow.
    for (int64_t i = 0; i < 10 * cases && report_.checks[subject].count < cases; ++i)
      run(target_->fresh(subject, rng));
  }
}

bool Shift::run(std::string_view input) {
  if (board_.must_stop) end();
  input = input.substr(0, kLongestInput);
  if (has(brief_.lore.shunned, fingerprint(input))) return false;
  board_.input_size = input.copy(board_.input.data(), input.size());
  board_.phase = Board::Phase::running;
  Trip trip;
  abort_on_exception([&] {
    try {
      trip = target_->run(input, features_);
    } catch (const InputError& error) {
      if (brief_.target.kind != TargetKind::kernel) throw;
      report_.refusal = error.what();
      end();
    }
  });
  ++board_.runs;
  if (trip.checked && (sweeping_ || board_.is_loaded)) report_.checks[trip.subject].add(1, trip.coverage);
  if (!trip.cause.empty() && !has(brief_.lore.causes, trip.cause)) {
    report_.cause = trip.cause;
    report_.subject = trip.subject;
    report_.status = trip.outcome.status;
    report_.message = trip.outcome.message;
    end();
  }
  board_.phase = Board::Phase::drawing;
  return trip.is_useful && trip.cause.empty();
}

void Shift::end() {
  write_to(report_file_, packed_text(report_));
  _exit(0);
}

}  // namespace spmdcheck::detail
