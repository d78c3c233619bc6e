#include "spmdcheck/fuzz/campaign/campaign.h"
#include "spmdcheck/fuzz/campaign/schedule.h"
#include "spmdcheck/fuzz/mutate/mutate.h"
#include "spmdcheck/fuzz/targets/targets.h"
#include "support/helpers.h"

namespace spmdcheck::detail {
namespace {

using namespace std::string_literals;

struct OneRule {
  explicit OneRule(const std::string& rule) {
    target_list.add_sources({Source::of_rules("my", rule)}, Split::chunk);
    target = make_target(target_list.targets[0], {0});
  }

  TargetList target_list;
  std::unique_ptr<Target> target;
};

/// A vector of this size on 6 ranks, as corpora have it.
std::string stored_input(char size) {
  return std::string(20, '\0') + "\0\0\0\2\1\0\0\0"s + "\0\0\1\3"s + size + "\0\0\0"s + "\2\0\0\10\6\0\0\0"s;
}

TEST(Corpus, AStoredInputKeepsItsMeaning) {
  Result result;
  OneRule("neg(S(0)) -> S(0)").target->show(stored_input(29), result);
  ASSERT_TRUE(result.counterexample);
  EXPECT_TRUE(has(to_json(result.counterexample->shrunk), R"("mesh": [6])"));
  EXPECT_TRUE(has(to_json(result.counterexample->shrunk), R"("shape": [29])"));
  EXPECT_EQ(encoded(decoded(stored_input(29))), stored_input(29));
}

TEST(Targets, TakeAnyBytes) {
  TargetList target_list;
  target_list.add_sources(
      {Source::of_rules("my", "gather(R, S(dim)) -> S(dim)\ngather(P(sum), R) -> P(sum)")}, Split::chunk);
  target_list.add_own_code();
  Rng rng(1);
  for (const TargetSpec& spec : target_list.targets) {
    const auto target = make_target(spec, std::vector<uint8_t>(spec.subjects.size()));
    int checked = 0;
    for (int i = 0; i < 60; ++i) {
      std::string input = target->fresh(0, rng);
      for (int edits = i % 6; edits > 0; --edits)
        input[rng.below(std::ssize(input))] = static_cast<char>(rng.next());
      input.resize(i % 7 == 0 ? rng.below(std::ssize(input)) : input.size());
      const InputResult tried = target->run(target->mutated(input, rng), Features());
      EXPECT_EQ(tried.cause + target->run(input, Features()).cause, "");
      checked += tried.checked ? 1 : 0;
    }
    EXPECT_GT(checked, 10) << spec.name;
  }
}

TEST(Features, TellHowNearAGuardIsToTrue) {
  const OneRule rule("neg(S(0)) -> S(0) if input.shape[0] * 3 + 1 == 301");
  const auto features = [&](char size) {
    std::vector<uint8_t> counters(1 << 16);
    EXPECT_EQ(rule.target->run(stored_input(size), Features(counters)).checked, size == 100);
    return counters;
  };
  EXPECT_EQ(features(1), features(2));
  EXPECT_NE(features(1), features(60));
  EXPECT_NE(features(98), features(99));
  EXPECT_NE(features(99), features(100));
}

TEST(Schedule, FavoursTargetsThatGainAndStarvesNone) {
  Schedule schedule(3, 0);
  std::array<double, 3> had{};
  for (int i = 0; i < 400; ++i) {
    const size_t target = schedule.next(0, [](size_t each) { return each < 2; }).value_or(2);
    const double seconds = schedule.begin(target);
    schedule.end(target, seconds, seconds, target == 1 ? 30 : 0);
    had[target] += seconds;
  }
  EXPECT_GT(had[1], 8 * had[0]);
  EXPECT_GT(had[0], had[1] / 32);
  EXPECT_EQ(had[2], 0);
}

TEST(KernelEdits, AlterComparisonsInDeviceCodeAndNothingThatLooksLikeOne) {
  const SourceFile file{"a.cu", R"(__device__ int flag = 1 < 2;
template <class T> __global__ void __launch_bounds__(64) f(T* p, int n) {
  // i < n
  static_assert(sizeof(T) > 1);
  auto x = static_cast<Pair<T, int>>(p->a << 2 >> 1);
  if (x<n&&n!=3) __syncthreads();
}
void host(int n) { if (n > 0) f<<<1, 1>>>(0, n); })"};
  std::vector<std::string> lines;
  for (const KernelEdit& edit : edits_of(file)) lines.push_back(edit.mutant.text);
  EXPECT_EQ(lines, (std::vector<std::string>{
                       "if (x<=n&&n!=3) __syncthreads();", "if (x>=n&&n!=3) __syncthreads();",
                       "if (x<n&&n==3) __syncthreads();", "if (x<n&&n!=3) /* no barrier */();"}));
}

}  // namespace
}  // namespace spmdcheck::detail
