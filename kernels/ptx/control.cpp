// Lowering what decides where a thread goes next.
#include <algorithm>

#include "spmdcheck/kernels/ptx/lowering.h"

namespace spmdcheck::emulator {
namespace {

/// As that of `while (true)` is in unoptimised code.
bool is_constant(const BasicBlock& block, Operand value) {
  return value.bank == Bank::constants ||
         std::ranges::any_of(block.instructions, [&](const Instruction& each) {
           return each.is_pure && each.operands.size() == 2 && each.operands[0].offset == value.offset &&
                  each.operands[1].bank == Bank::constants;
         });
}

}  // namespace

const ptx::Term& Lowering::callee_term() const {
  static constexpr ptx::Term kNobody;
  const auto& arguments = statement_->arguments;
  const auto found = std::ranges::find(arguments, ptx::Argument::Form::plain, &ptx::Argument::form);
  return found != arguments.end() ? found->terms[0] : kNobody;
}

/// A guarded instruction is one that a branch skips.
void Lowering::lower_guarded() {
  const ptx::Statement& statement = *statement_;
  const ptx::Term guard = statement.guard.value_or(ptx::Term{});
  const auto number = static_cast<uint32_t>(function_.blocks.size() - 1);
  try {
    const Operand predicate = source({guard.name}, Type::pred);
    if (statement.word != "bra" && statement.word != "bra.uni") {
      end_block(Exit::branch, {.flip = guard.negated ? 0 : kAllLanes}, {}, {predicate});
      lower(statement);
      end_block(Exit::jump);
      return function_.blocks[number].targets.push_back(function_.blocks.size() - 1);
    }
    const uint32_t target = label(term(0));
    BasicBlock& branch = end_block(Exit::branch, {.flip = guard.negated ? kAllLanes : 0}, {}, {predicate});
    branch.targets.push_back(target);
    unresolved_.push_back(number);
    if (is_optimised() || !unit_.is_users[statement.index] || is_constant(branch, predicate)) return;
    // Each inlined copy of a line numbers its branches anew.
    int& ways = ways_[unit_.places[statement.index]];
    for (uint32_t& way : branch.ways) way = unit_.lines.point(branch.last.place, ways++);
  } catch (const CannotLower&) {
    emit({.run = refuse_instruction}, {}, {});
  }
}

void Lowering::lower_call() {
  const ptx::Term& named = callee_term();
  const size_t at = argument(0).form == ptx::Argument::Form::list ? 1 : 0;
  const auto parameters = [&](size_t i) {
    std::vector<Parameter> list;
    if (i >= argument_count() || argument(i).form != ptx::Argument::Form::list) return list;
    for (const ptx::Term& each : argument(i).terms) {
      const Symbol* own = symbol(each);
      require(own != nullptr && (own->kind == Symbol::Kind::reg || own->kind == Symbol::Kind::local));
      const bool is_register = own->kind == Symbol::Kind::reg;
      list.push_back(
          {own->reg, is_register, is_register ? 0 : function_.locals[own->value].begin, own->bytes});
    }
    return list;
  };
  const auto registers = [](const std::vector<Parameter>& list) {
    std::vector<Operand> operands;
    for (const Parameter& each : list) {
      if (each.is_register) operands.push_back(each.reg);
    }
    return operands;
  };
  const std::vector<Parameter> results = parameters(0);
  const std::vector<Parameter> arguments = parameters(at + 1);
  const std::vector<Operand> outputs = registers(results);
  std::vector<Operand> inputs = registers(arguments);
  const Symbol* callee = symbol(named);
  if (callee == nullptr) {
    const Handler handler = external_function(named.name, inputs.size());
    require(handler != nullptr);
    return emit({.run = handler}, outputs, inputs);
  }
  const Function* function = callee->function;
  if (function == nullptr) inputs.push_back(source(named, Type::u64));
  BasicBlock& call = end_block(Exit::call, {}, outputs, inputs);
  call.callee = function;
  call.results = results;
  call.arguments = arguments;
  call.steps += static_cast<int32_t>(2 + outputs.size() + inputs.size());
}

/// Unoptimised code shows whether a thread left by `return`: those jump past the closing brace's instruction.
const ptx::Statement* Lowering::closing_brace() const {
  const std::vector<ptx::Statement>& body = definition_.body;
  if (is_optimised() || !function_.is_kernel || body.size() < 3 || body.back().word != "ret") return nullptr;
  if (body.back().starts_location) return &body.back();
  const ptx::Statement& jump = body.end()[-3];
  const bool is_brace = jump.word == "bra.uni" && jump.starts_location &&
                        unit_.syntax.locations[jump.index].column == 1 &&
                        body.end()[-2].kind == ptx::Statement::Kind::label;
  return is_brace ? &jump : nullptr;
}

bool Lowering::lower_control() {
  if (opcode_ == "bra") {
    take("uni");
    const uint32_t target = label(term(0));
    unresolved_.push_back(function_.blocks.size() - 1);
    end_block(Exit::jump).targets = {target};
  } else if (opcode_ == "brx") {
    take("uni");
    require(take("idx"));
    const ptx::Statement& table = *labels_[label(term(1))].first;
    require(table.arguments.size() == 1);
    std::vector<uint32_t> targets;
    for (const ptx::Term& each : table.arguments[0].terms) targets.push_back(label(each));
    std::vector<uint32_t>& all = end_block(Exit::table, {}, {}, {source(size_t{0}, Type::u32)}).targets;
    all.insert(all.end(), targets.begin(), targets.end());
    unresolved_.push_back(function_.blocks.size() - 2);
  } else if (opcode_ == "call") {
    take("uni");
    lower_call();
  } else if (opcode_ == "ret" || opcode_ == "exit") {
    take("uni");
    end_block(opcode_ == "ret" ? Exit::back : Exit::quit);
  } else if (opcode_ == "trap" || opcode_ == "brkpt") {
    emit({.run = external_function("trap", 0)}, {}, {});
    end_block(Exit::quit);
  } else {
    return false;
  }
  return true;
}

}  // namespace spmdcheck::emulator
