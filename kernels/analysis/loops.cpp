#include "spmdcheck/kernels/analysis/loops.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace spmdcheck::emulator {
namespace {

constexpr int64_t kMostValuesInWindow = 2'000'000;
constexpr size_t kFewestValues = 8;
constexpr size_t kFewestPeriods = 3;
/// About as many as a small case has steps.
constexpr double kTurnsOfAnyLoop = 1 << 26;

/// The least period of the differences between neighbours, from their longest border.
size_t period_of_changes(std::span<const double> values) {
  const auto change = [&](size_t i) { return values[i + 1] - values[i]; };
  std::vector<size_t> borders(values.size() - 1);
  for (size_t i = 1, border = 0; i < borders.size(); ++i) {
    while (border > 0 && change(i) != change(border)) border = borders[border - 1];
    borders[i] = border += change(i) == change(border) ? 1 : 0;
  }
  return borders.size() - borders.back();
}

bool moves_away(std::span<const double> gaps) {
  return gaps.front() > 0 ? std::is_sorted(gaps.begin(), gaps.end())
                          : gaps.front() < 0 && std::is_sorted(gaps.rbegin(), gaps.rend());
}

}  // namespace

LoopLog::LoopLog(size_t places, int64_t elements)
    : most_turns_(std::max(kTurnsOfAnyLoop, std::pow(2 * static_cast<double>(elements), 3))),
      numbers_(places) {}

LoopLog::Series& LoopLog::add(unsigned thread, uint32_t place, double value) {
  uint32_t& number = numbers_[place];
  if (number == 0) number = ++numbered_;
  if (series_.size() <= thread) series_.resize(thread + 1);
  std::vector<Series>& own = series_[thread];
  if (own.size() < number) own.resize(numbered_);
  Series& series = own[number - 1];
  series.window.push_back(value);
  host_has_run_ |= thread == kHost;
  ++now_;
  if (series.closing_since == 0) {
    series.closing_since = now_;
    series.last = value;
  }
  return series;
}

void LoopLog::note_gap(unsigned thread, uint32_t place, double gap) {
  if (!std::isfinite(gap)) gap = 0;
  Series& series = add(thread, place, gap);
  const double closed = std::abs(series.last) - std::abs(gap);
  series.last = gap;
  if (closed < 0) series.closing_since = now_;
  // An inner loop closes its gap too, but soon starts again.
  if (closed > 0 && std::abs(gap) <= closed * most_turns_ && now_ - series.closing_since >= now_ / 4)
    last_headway_ = now_;
}

void LoopLog::note_address(unsigned thread, uint32_t place, uintptr_t at) {
  const auto address = static_cast<double>(at);
  Series& series = add(thread, place, address);
  series.is_address = true;
  roams_ |= series.last != address;
}

bool LoopLog::is_full() const { return now_ - window_began_ >= kMostValuesInWindow; }

bool LoopLog::is_steady(const Series& series) const {
  const std::span<const double> values = series.window;
  if (values.size() < kFewestValues) return values.empty();
  if (!series.is_address && moves_away(values)) return true;
  const size_t period = period_of_changes(values);
  if (values.size() <= kFewestPeriods * period) return false;
  const double drift = values[period] - values[0];
  if (drift == 0 || series.is_address) return drift == 0;
  return std::ranges::all_of(values.last(period),
                             [&](double gap) { return gap / drift > 0 || -gap / drift > most_turns_; });
}

bool LoopLog::is_endless() const {
  return !exchanged_ && std::ranges::all_of(series_, [&](const std::vector<Series>& own) {
    return std::ranges::all_of(own, [&](const Series& series) { return is_steady(series); });
  });
}

void LoopLog::start_window() {
  for (std::vector<Series>& own : series_) {
    for (Series& series : own) series.window.clear();
  }
  window_began_ = now_;
  exchanged_ = host_has_run_ = false;
}

detail::LoopProgress LoopLog::progress() const {
  if (last_headway_ > now_ / 2) return detail::LoopProgress::some;
  return roams_ ? detail::LoopProgress::unknown : detail::LoopProgress::none;
}

}  // namespace spmdcheck::emulator
