#include <set>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/fuzz/targets/targets.h"

namespace spmdcheck::detail {
namespace {

constexpr size_t kStepBytes = 8;

/// Little-endian, with zeros past the end.
template <class T>
T take(std::string_view& bytes) {
  uint64_t value = 0;
  const size_t count = std::min(sizeof(T), bytes.size());
  for (size_t i = 0; i < count; ++i) value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  bytes.remove_prefix(count);
  return static_cast<T>(value);
}

template <class T>
void put(std::string& bytes, auto value) {
  for (size_t i = 0; i < sizeof(T); ++i) bytes += static_cast<char>(static_cast<uint64_t>(value) >> (8 * i));
}

}  // namespace

TapeInput decoded(std::string_view bytes) {
  TapeInput input;
  for (uint32_t& key : input.keys) key = take<uint32_t>(bytes);
  input.value_seed = take<uint64_t>(bytes);
  while (bytes.size() >= kStepBytes) {
    Step& step = input.tape.emplace_back();
    step.choice.step = take<uint16_t>(bytes);
    step.choice.axis = take<uint8_t>(bytes) - 1;
    step.choice.kind = take<ChoiceKind>(bytes);
    step.value = take<int32_t>(bytes);
  }
  return input;
}

std::string encoded(const TapeInput& input) {
  std::string bytes;
  for (const uint32_t key : input.keys) put<uint32_t>(bytes, key);
  put<uint64_t>(bytes, input.value_seed);
  for (const Step& step : input.tape) {
    if (bytes.size() + kStepBytes > kLongestInput) break;
    put<uint16_t>(bytes, step.choice.step);
    put<uint8_t>(bytes, step.choice.axis + 1);
    put<uint8_t>(bytes, step.choice.kind);
    put<int32_t>(bytes, std::clamp<int64_t>(step.value, INT32_MIN, INT32_MAX));
  }
  return bytes;
}

SubjectKeys::SubjectKeys(const TargetSpec& spec, std::vector<uint8_t> closed) : closed_(std::move(closed)) {
  std::set<uint32_t> taken = {0};
  for (const TargetSubject& subject : spec.subjects) {
    auto key = static_cast<uint32_t>(fingerprint(subject.text));
    while (!taken.insert(key).second) ++key;
    if (is_open(keys_.size())) open_.push_back(keys_.size());
    keys_.push_back(key);
  }
}

size_t SubjectKeys::subject_of(uint32_t key) const {
  const auto found = std::find(keys_.begin(), keys_.end(), key);
  return found != keys_.end() ? found - keys_.begin() : key % keys_.size();
}

void stir(Tape& tape, std::span<const double> mentioned, Rng& rng) {
  std::vector<size_t> free;
  const std::vector<size_t> sizes = sizes_on(tape);
  for (size_t at = 0; at < tape.size(); ++at) {
    if (tape[at].choice.lo < tape[at].choice.hi) free.push_back(at);
  }
  const int64_t move = rng.below(100);
  if (move < 15 || free.empty()) {
    const int share = rng.one_of(std::array{10, 20, 50});
    std::erase_if(tape, [&](const Step&) { return rng.percent(share); });
  } else if (move < 25 && !sizes.empty()) {
    // Any size is a corner to some guard or kernel, and a large one is cheap only while the others are small.
    const size_t focus = rng.one_of(sizes);
    const int64_t size = rng.between(1, int64_t{1} << rng.between(4, rng.percent(85) ? 12 : 16));
    for (Step& step : tape) {
      if (is_extent(step.choice) && size > 64)
        step.value = std::min(step.value, step.choice.simplest + rng.below(2));
    }
    tape[focus].value = size;
  } else {
    do {
      mutate(tape, rng.one_of(move < 50 && !sizes.empty() ? sizes : free), mentioned, rng);
    } while (rng.percent(30));
  }
}

std::vector<std::string> simpler_inputs(TapeInput input) {
  std::vector<std::string> inputs;
  for (Tape& tape : simpler_tapes(input.tape)) {
    input.tape = std::move(tape);
    inputs.push_back(encoded(input));
  }
  return inputs;
}

}  // namespace spmdcheck::detail
