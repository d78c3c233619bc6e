// piped_function OP GUARD CASES SEED REQUESTS ANSWERS
//
// Runs check_function on a function that another process computes, and prints the result as JSON. The last
// two are file descriptors. A request is a claim on one line, and then each input's cells. An answer is the
// number of outputs and each one's dtype, dims, sizes and cells; or minus the length of an error, and its
// text.
#include <cstdio>
#include <iostream>

#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/kernels.h"
#include "spmdcheck/props/report/report.h"

namespace {

using namespace spmdcheck;

void transfer(bool is_whole) {
  if (!is_whole) throw std::runtime_error("the other process has gone");
}

int64_t read_number(std::FILE* answers) {
  int64_t number = 0;
  transfer(std::fread(&number, sizeof number, 1, answers) == 1);
  return number;
}

void send(const Op& op, const OpCall& call, std::FILE* requests) {
  Claim claim{&op, call.attrs(), {1}, Split::chunk, {}, {}, ""};
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const Tensor* input = call.optional_input(i);
    claim.inputs.emplace_back();
    if (input != nullptr) claim.inputs.back() = Operand{{input->shape(), input->dtype()}, {}};
  }
  transfer(std::fputs((to_json(claim) + "\n").c_str(), requests) >= 0);
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const Tensor* input = call.optional_input(i);
    if (input == nullptr || input->numel() == 0) continue;
    with_storage_type(input->dtype(), [&]<class T>(T) {
      transfer(std::fwrite(input->values<T>().data(), input->values<T>().size_bytes(), 1, requests) == 1);
    });
  }
  transfer(std::fflush(requests) == 0);
}

Outputs receive(std::FILE* answers) {
  const int64_t count = read_number(answers);
  if (count < 0) {
    std::string error(-count, ' ');
    transfer(std::fread(error.data(), error.size(), 1, answers) == 1);
    throw std::runtime_error(error);
  }
  Outputs outputs;
  while (std::ssize(outputs) < count) {
    const DType dtype = kDTypes.at(read_number(answers));
    Shape shape;
    for (int64_t dims = read_number(answers); dims > 0; --dims) shape.push_back(read_number(answers));
    Tensor& output = outputs.emplace_back(shape, dtype);
    if (output.numel() == 0) continue;
    with_storage_type(dtype, [&]<class T>(T) {
      transfer(std::fread(output.values<T>().data(), output.values<T>().size_bytes(), 1, answers) == 1);
    });
  }
  return outputs;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  std::FILE* requests = fdopen(std::stoi(args.at(4)), "wb");
  std::FILE* answers = fdopen(std::stoi(args.at(5)), "rb");
  const Op& op = op_named(args[0]);
  const auto function = [&](const OpCall& call) {
    send(op, call, requests);
    return receive(answers);
  };
  const Options options{.seed = std::stoull(args[3]), .cases = std::stoll(args[2]), .jobs = 1};
  std::cout << detail::result_json(check_function(op.name, function, args[1], options)).text() << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
