#pragma once

namespace spmdcheck::cli {

inline constexpr const char* kAbout =
    "Checks sharding rules and CUDA kernels against a dense oracle, and refutes the wrong ones with a tiny\n"
    "counterexample.";
inline constexpr const char* kExamples = R"(Examples:
  spmdcheck check --rule 'gather(S(d), S(d)) -> S(d) if d != dim'
  spmdcheck check my.rules decisions.jsonl
  spmdcheck prove my.rules
  spmdcheck infer scatter_add
  spmdcheck gate rules/ --known known.txt
  spmdcheck kernels --source mine.cu --op scatter_add
  spmdcheck fuzz rules/ --time 8h
  spmdcheck audit torch     (or jax; with the Python package)
  spmdcheck doctor

Exit status: 0 if everything holds, 1 if something is refuted or vacuous,
2 for bad input or usage, 3 for a fault of spmdcheck or its surroundings.)";
inline constexpr const char* kCheckExamples = R"(Examples:
  spmdcheck check                                   the built-in catalog
  spmdcheck check --rule 'topk(S(dim)) -> R, R'     one rule
  spmdcheck check rules/ --junit report.xml         every .rules, .jsonl and .json file in a folder
  spmdcheck check my.rules --time 10m --seed 7      a longer search, with other cases
  spmdcheck check my.rules --missing                what else holds for its ops
  spmdcheck check .spmdcheck/failures               replay the saved counterexamples)";
inline constexpr const char* kKernelsExamples = R"(Examples:
  spmdcheck kernels                                 every built-in kernel, in the emulator
  mpirun -n 4 spmdcheck kernels topk --comm mpi     one op, with a process for each rank
  spmdcheck kernels --source mine.cu --op gather --if 'input.ndim == 2 and dim == 1'
  spmdcheck kernels --source mine.cu --rule 'topk(S(dim)) -> R, R')";
inline constexpr const char* kGateExamples = R"(Examples:
  spmdcheck gate rules/ --known known.txt --junit report.xml --markdown summary.md
  spmdcheck gate my.rules --bound 4 --dims 3        all shapes up to 4, in up to 3 dims)";
inline constexpr const char* kProveExamples = R"(Exit status: 0 only if everything is proved.

Examples:
  spmdcheck prove --rule 'mean(S(d)) -> P(avg) if d in dims and even(input, d)'
  spmdcheck prove my.rules decisions.jsonl
  spmdcheck prove                                   the built-in catalog)";
inline constexpr const char* kFuzzExamples =
    R"(Without --time or --cases, it goes on until Ctrl-C. --cases counts the fuzzer's runs.

Examples:
  spmdcheck fuzz my.rules --time 8h
  spmdcheck fuzz --source mine.cu --op gather --time 30m
  spmdcheck fuzz --time 8h                          the catalog, the built-in kernels, plans and the parsers
  mpirun -n 4 --bind-to none spmdcheck fuzz rules/ --time 8h)";
inline constexpr const char* kDoctorExamples = R"(Examples:
  spmdcheck doctor                                  every part, and a command that mends each that is lacking
  spmdcheck doctor emulator torch                   only these; the status is 1 if one is lacking)";
inline constexpr const char* kMergeExamples = R"(Example:
  spmdcheck gate rules/ --shard 1/2 --json > 1.json
  spmdcheck gate rules/ --shard 2/2 --json > 2.json
  spmdcheck merge 1.json 2.json --junit report.xml)";
inline constexpr const char* kMutateExamples = R"(Examples:
  spmdcheck mutate my.rules                         also finds guards that are stricter than they need be
  spmdcheck mutate --source mine.cu --op gather
  spmdcheck mutate                                  the catalog
  spmdcheck mutate --kernels)";
inline constexpr const char* kBenchExamples =
    R"(--cases and --jobs are for the verification. --time is shared out among the timings.

Examples:
  spmdcheck bench --threads 2 --vs torch --sweep none
  spmdcheck bench topk --compare .spmdcheck/history   exits with 1 if it got slower
  spmdcheck bench --backend cuda --source mine.cu --op gather --if 'dim == 1')";
inline constexpr const char* kReportExamples = R"(Examples:
  spmdcheck gate rules/ --json > .spmdcheck/gate.json
  spmdcheck report                                  everything under .spmdcheck
  spmdcheck report results/ audit.json -o site/index.html)";
inline constexpr const char* kInferExamples = R"(Examples:
  spmdcheck infer gather
  spmdcheck infer row_sum --plugin row_sum.so > row_sum.rules)";
inline constexpr const char* kPlanExamples = R"help(Example:
  echo '{"op": "topk", "attrs": {"k": 5}, "mesh": [4],
         "inputs": [{"shape": [8, 4096], "placements": ["S(1)"]}]}' | spmdcheck plan - --cheapest --explain)help";
inline constexpr const char* kEvalExamples = R"(Example:
  echo '{"op": "sort", "inputs": [{"shape": [3], "values": [2, 0, 1]}]}' | spmdcheck eval -)";
inline constexpr const char* kOpsExamples = R"(Examples:
  spmdcheck ops
  spmdcheck ops gather > my.rules       start from the catalog's rules)";

}  // namespace spmdcheck::cli
