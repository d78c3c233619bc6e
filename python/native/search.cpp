// Lets Python be a subject of the search loop.
#include "spmdcheck/props/search/search.h"
#include "convert.h"

namespace spmdcheck::python {
namespace {

/// A framework runs one case at a time. After a failure it says whether to look for other faults.
class PythonSubject final : public Subject {
 public:
  PythonSubject(nb::handle subject, const Options& options) : subject_(subject), options_(options) {}

  std::optional<Trial> next_trial() override {
    if (next_ == options_.cases || (next_ > 0 && clock_.elapsed() > options_.seconds)) return std::nullopt;
    return Trial{options_.cases - next_, 1, 1, [this](int64_t number, int64_t /*end*/, Tally& tally) {
                   const bool fails = nb::cast<bool>(subject_.attr("fails")(next_ + number));
                   tally.count(next_ + number, {fails ? Status::wrong_values : Status::passed});
                 }};
  }

  void learn(const Tally& tally) override {
    const bool goes_on = tally.failure && nb::cast<bool>(subject_.attr("learn")());
    next_ = goes_on ? *tally.failure + 1 : options_.cases;
  }

  Result result() override { return {}; }

 private:
  nb::handle subject_;
  const Options& options_;
  TimeBudget clock_{options_, 1};
  int64_t next_ = 0;
};

}  // namespace

void bind_search(nb::module_& module) {
  module.def("search", [](nb::handle subject, std::optional<int64_t> cases, double seconds) {
    const Options options{.cases = cases.value_or(INT64_MAX), .seconds = seconds};
    search(std::make_unique<PythonSubject>(subject, options), /*threads=*/1, {options, 1});
  });
}

}  // namespace spmdcheck::python
