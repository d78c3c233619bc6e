// `spmdcheck doctor`. Each part is tried as a command would use it, so what is reported usable is.
#include <fmt/core.h>

#include "commands.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/fuzz/campaign/campaign.h"

namespace spmdcheck::cli {
namespace {

/// One thing that a part needs. `probe` throws if it is lacking, and otherwise returns a detail or nothing.
struct Need {
  std::function<std::string()> probe;
  std::string mend;
};

struct Part {
  std::string name;
  std::string use;
  std::vector<Need> needs;
};

std::string printed_by(const std::vector<std::string>& words) {
  const Finished done = run_program(words);
  if (!done.succeeded) throw std::runtime_error(last_line(done.output));
  return last_line(done.output);
}

std::string pip_install(std::string_view what) {
  return fmt::format("{} -m pip install {}", shell_word(python_program()), what);
}

Need program(const std::string& name, std::string mend) {
  return {[name] { return printed_by({name, "--version"}), ""; }, std::move(mend)};
}

Need built_with(const std::string& module, std::span<const Resource> among = resources()) {
  const auto probe = [=] {
    if (module_image(module, among).empty()) throw std::runtime_error("this spmdcheck was built without it");
    return "";
  };
  return {probe, module == "cuda" || module == "nccl"
                     ? "make build    # in a checkout, with the CUDA Toolkit and NCCL installed"
                     : "make build    # in a checkout"};
}

Need loadable(const std::string& module, std::string mend) {
  return {[module] { return load_module(module), ""; }, std::move(mend)};
}

Need python_package(const std::string& module, const std::string& least, std::string mend) {
  // The current folder may be the framework's own source.
  static constexpr const char* kScript = R"(
import importlib, re, sys
del sys.path[0]
version = importlib.import_module(sys.argv[1]).__version__
have, least = ([int(each) for each in re.findall(r"\d+", text)] for text in (version, sys.argv[2]))
sys.exit(f"it is version {version}" if have < least else print(version, flush=True))
)";
  return {[=] { return printed_by({python_program(), "-W", "ignore", "-c", kScript, module, least}); },
          std::move(mend)};
}

std::string compile_a_kernel() {
  const std::string text =
      "#include <spmdcheck/kernel.h>\n__global__ void idle() {}\n"
      "extern \"C\" void launch(const spmdcheck::Call&) { idle<<<1, 1>>>(); }\n";
  compile_edited({"doctor.cu", text}, {});
  return nvcc();
}

std::vector<Part> parts() {
  const std::string pips_nvcc = pip_install("'cuda-toolkit[nvcc,cccl]==13.0.*'");
  const Need compiler = program(host_compiler(), "apt install g++");
  const Need package = python_package("spmdcheck", "0", pip_install(".    # in a checkout, or name a wheel"));
  const auto framework = [&](const char* module, const std::string& project, const std::string& least) {
    return python_package(module, least, pip_install(fmt::format("'{}>={}'", project, least)));
  };
  const Need torch = framework("torch", "torch", "2.8");
  const Need emulator = loadable("emulator", "apt install libdw1    # it also needs a processor with AVX2");
  const Need card = {[] { return open_platform(Backend::cuda, builtin_module(Backend::cuda))->card(); },
                     "nvidia-smi    # must list a GPU of sm_80 or later, with a driver for this CUDA"};
  return {
      {"rules", "check, gate, prove, infer, plan", {}},
      {"fuzzer", "fuzz", {{[] { return find_fuzzer(), ""; }, "make build    # in a checkout"}}},
      {"emulator",
       "kernels",
       {built_with("emulator"),
        emulator,
        compiler,
        {[] { return nvcc(), ""; }, pips_nvcc},
        {compile_a_kernel,
         "export SPMDCHECK_NVCC=NVCC SPMDCHECK_CXX=CXX    # an nvcc 12 or 13, and a g++ that it supports"}}},
      {"cpu",
       "kernels --backend cpu, bench",
       {built_with("cpu"), built_with("stopwatch", bench_resources()),
        loadable("cpu_kernels", "apt install libhwy1 libtbb12")}},
      {"cuda", "--backend cuda", {built_with("cuda"), card}},
      {"nccl",
       "--backend cuda --comm nccl",
       {built_with("nccl"), loadable("nccl", pip_install("nvidia-nccl-cu13")), card}},
      {"mpi",
       "--comm mpi, runs under mpirun",
       {built_with("mpi"), loadable("mpi", "apt install openmpi-bin"),
        program("mpirun", "apt install openmpi-bin")}},
      {"torch", "audit torch, spmdcheck.torch", {package, torch}},
      {"triton",
       "check_kernel",
       {built_with("emulator"), emulator, package, torch, framework("triton", "triton", "3.6")}},
      {"transformers",
       "audit transformers",
       {package, torch, framework("accelerate", "accelerate", "1"),
        framework("transformers", "transformers", "5")}},
      {"jax", "audit jax, spmdcheck.jax", {package, framework("jax", "jax", "0.12")}},
      {"paddle", "audit paddle", {package, framework("paddle", "paddlepaddle", "3")}},
  };
}

struct Health {
  bool is_usable = true;
  std::string detail = {};
  std::string mend = {};
};

Health health_of(const Part& part) {
  Health health;
  for (const Need& need : part.needs) {
    try {
      if (std::string detail = need.probe(); !detail.empty()) health.detail = std::move(detail);
    } catch (const std::runtime_error& error) {
      return {false, error.what(), need.mend};
    }
  }
  return health;
}

}  // namespace

ExitStatus doctor_command(const Invocation& invocation) {
  std::vector<Part> chosen = parts();
  std::vector<std::string> names;
  names.reserve(chosen.size());
  for (const Part& part : chosen) names.push_back(part.name);
  for (const Argument& each : invocation.arguments) {
    if (std::ranges::count(names, each.text) == 0)
      throw InputError("spmdcheck: " + printable(unknown_name("part", each.text, names)));
  }
  const bool is_named = !invocation.arguments.empty();
  std::erase_if(chosen, [&](const Part& part) {
    return is_named && std::ranges::count(invocation.arguments, part.name, &Argument::text) == 0;
  });

  Console console;
  Json list = Json::list();
  bool are_all_usable = true;
  for (const Part& part : chosen) {
    const auto [is_usable, detail, mend] = health_of(part);
    are_all_usable &= is_usable;
    list.push(Json::object({{"name", part.name}, {"usable", is_usable}, {"use", part.use}})
                  .set_if_any("detail", detail)
                  .set_if_any("mend", mend));
    if (invocation.json) continue;
    const std::string shown = printable(detail.substr(0, detail.find('\n')));
    console.write(fmt::format("{:<4} {:<13} {}", is_usable ? "yes" : "no", part.name, part.use) +
                  (!is_usable      ? fmt::format("\n       {}\n       $ {}\n", shown, printable(mend))
                   : shown.empty() ? "\n"
                                   : " (" + shown + ")\n"));
    Console::flush();
  }
  if (invocation.json) console.write(Json::object({{"parts", list}}).document());
  return are_all_usable || !is_named ? kAllHold : kNotAllHold;
}

}  // namespace spmdcheck::cli
