// Every oracle computes the same on symbols as on numbers, or says that it cannot.
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/oracles/scalar/scalar.h"
#include "spmdcheck/props/generator.h"
#include "spmdcheck/rules/syntax/syntax.h"
#include "support/helpers.h"

namespace spmdcheck::detail {
namespace {

/// The result on a variable for each floating element, with the elements' values put in afterwards.
Outputs by_way_of_symbols(const Case& c) {
  SymbolTable terms;
  std::vector<double> values;
  std::vector<Tensor> tensors;
  tensors.reserve(c.inputs.size());
  std::vector<const Tensor*> inputs;
  for (const std::optional<Operand>& input : c.inputs) {
    inputs.push_back(input && input->values ? &tensors.emplace_back(*input->values) : nullptr);
    if (inputs.back() == nullptr || !is_floating(tensors.back().dtype())) continue;
    for (Symbol& element : tensors.back().values<Symbol>()) {
      if (!std::isfinite(element.cell())) continue;
      values.push_back(element.cell());
      element = terms.add(Operation::variable);
    }
  }
  Outputs result = run_op(*c.op, {inputs, c.attrs, /*has_symbols=*/true});
  const auto value_of = [&](Symbol symbol) {
    return symbol.term() < 0 ? symbol.cell() : values[symbol.term()];
  };
  for (const Term& term : std::span(terms.all()).subspan(values.size()))
    values.push_back(calculate(term.operation, value_of(term.left), value_of(term.right)));
  for (Tensor& output : result) {
    if (!is_floating(output.dtype())) continue;
    for (Symbol& element : output.values<Symbol>()) element = value_of(element);
  }
  return result;
}

bool agree(const Tensor& a, const Tensor& b) {
  bool same = a.type() == b.type();
  for (int64_t i = 0; same && i < a.numel(); ++i) same = element_to_string(a, i) == element_to_string(b, i);
  return same;
}

TEST(Symbols, GiveWhatNumbersGive) {
  std::set<std::string> refusing;
  for (const Op* op : all_ops()) {
    if (op->run) continue;
    const CaseGenerator generator(make_rule(*op).text);
    int compared = 0;
    for (uint64_t seed = 0; seed < 60; ++seed) {
      const auto sample = generator.search(seed);
      if (!sample) continue;
      const Case c = sample->get();
      try {
        const Outputs wanted = dense_outputs(c);
        ASSERT_TRUE(std::ranges::equal(by_way_of_symbols(c), wanted, agree)) << op->name << ", seed " << seed;
        ++compared;
      } catch (const NoSymbolicForm&) {
        refusing.insert(op->name);
      } catch (const OpError&) {
        continue;
      }
    }
    EXPECT_GT(compared, refusing.contains(op->name) ? 0 : 50) << op->name;
  }
  EXPECT_EQ(refusing, (std::set<std::string>{"all", "any", "argmax", "argmin", "argsort", "bucketize", "max",
                                             "min", "sort", "to", "topk"}));
}

TEST(Symbols, ShowTheFormula) {
  SymbolTable terms;
  Tensor input({}, DType::float32);
  input.values<Symbol>()[0] = terms.add(Operation::variable);
  const std::array<const Tensor*, 1> inputs = {&input};
  const Attrs attrs = {{"other", 3.0}};
  const Outputs out = run_op(op_named("mul_scalar"), {inputs, attrs, /*has_symbols=*/true});
  const Term& term = terms.all().at(out[0].values<Symbol>()[0].term());
  EXPECT_EQ(term.operation, Operation::multiply);
  EXPECT_EQ(term.left.term(), 0);
  EXPECT_EQ(term.right.cell(), 3);

  Op opaque = op_named("clone");
  opaque.run = [](const OpCall& call) { return outputs(call.input(0)); };
  EXPECT_THROW(run_op(opaque, {inputs, attrs, /*has_symbols=*/true}), NoSymbolicForm);
}

}  // namespace
}  // namespace spmdcheck::detail
