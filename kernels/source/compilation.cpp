#include "spmdcheck/kernels/source/compilation.h"

#include <filesystem>
#include <future>
#include <set>
#include <sstream>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {
namespace {

/// The files of a make rule, past its target. A backslash keeps a space in a name.
std::vector<std::string> prerequisites_in(std::string_view rule) {
  std::vector<std::string> paths(1);
  for (size_t at = rule.find(" : ") + 3; at < rule.size(); ++at) {
    const bool escapes =
        rule[at] == '\\' && at + 1 < rule.size() && (rule[at + 1] == ' ' || rule[at + 1] == '\n');
    at += escapes ? 1 : 0;
    if (rule[at] != '\n' && (escapes || rule[at] != ' ')) {
      paths.back() += rule[at];
    } else if (!paths.back().empty()) {
      paths.emplace_back();
    }
  }
  std::erase(paths, "");
  return paths;
}

void run_or_throw(const std::vector<std::string>& words) {
  const Finished done = run_program(words);
  if (done.succeeded) return;
  std::string message = done.output;
  if (message.find("`launch' not defined") != std::string::npos)
    message += "The file must define: extern \"C\" void launch(const spmdcheck::Call& call)";
  while (message.ends_with('\n')) message.pop_back();
  throw InputError(message.empty() ? words.front() + " failed, and did not say why" : message);
}

/// The emulator is one kind of GPU, and compiles each file in both forms, whatever a build asks
/// for.
std::vector<std::string> without_targets(const std::vector<std::string>& flags) {
  static const std::set<std::string> kWithValue = {"-gencode",           "--generate-code", "-arch",
                                                   "--gpu-architecture", "-code",           "--gpu-code"};
  std::vector<std::string> kept;
  for (size_t i = 0; i < flags.size(); ++i) {
    const std::string name = flags[i].substr(0, flags[i].find('='));
    if (kWithValue.contains(name)) {
      i += name == flags[i] ? 1 : 0;
    } else if (name != "-G" && name != "--device-debug") {
      kept.push_back(flags[i]);
    }
  }
  return kept;
}

/// ptxas refuses a whole file for one instruction of a later GPU, which matters only if it is reached. There
/// are then no counts.
RegisterCounts count_registers(const std::string& ptx, const std::vector<std::string>& flags) {
  std::vector<std::string> words = {nvcc(), "-cubin", "-arch=sm_80", "-Xptxas=-v", "-o", ptx + ".cubin", ptx};
  words.insert(words.end(), flags.begin(), flags.end());
  std::istringstream printed(run_program(words).output);
  RegisterCounts counts;
  std::string kernel;
  for (std::string line; std::getline(printed, line);) {
    const size_t quote = line.find('\'');
    if (line.find("Compiling entry function") != std::string::npos)
      kernel = line.substr(quote + 1, line.find('\'', quote + 1) - quote - 1);
    if (const size_t used = line.find(": Used "); used != std::string::npos)
      counts.emplace_back(kernel, std::stoi(line.substr(used + 7)));
  }
  return counts;
}

/// With -rdc, each object calls a function of its own name, which nvcc's device link would define.
std::string registrations(const std::vector<CompiledUnit>& units) {
  std::string text;
  for (const CompiledUnit& unit : units) {
    const size_t at = unit.object.rfind("__cudaRegisterLinkedBinary_");
    if (at == std::string::npos) continue;
    text += "extern \"C\" void** __cudaRegisterFatBinary(void*);\nextern \"C\" void " +
            std::string(unit.object.c_str() + at) +
            "(void (*own)(void**)) { own(__cudaRegisterFatBinary(nullptr)); }\n";
  }
  return text;
}

}  // namespace

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::canonical(std::filesystem::temp_directory_path()) / "spmdcheck-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw_errno("cannot make " + path_);
  for (const Resource& each : resources()) {
    if (each.name.ends_with(".h")) write_file(headers(each.name), each.bytes, /*durably=*/false);
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::write(std::string_view name, std::string_view text) const {
  write_file(*this / name, text, /*durably=*/false);
  return *this / name;
}

std::string ScratchFolder::headers(std::string_view name) const {
  return path_ + std::string(kHeadersFolder) + std::string(name);
}

std::string ScratchFolder::write_source(std::string_view path, std::string_view text) const {
  return write(std::string(kSourcesFolder.substr(1)) + std::string(path), text);
}

void run_nvcc(std::vector<std::string> words) {
  for (const std::string& word : words) {
    if (word.find_first_of("$`") != std::string::npos ||
        (!word.starts_with("-D") && word.find('"') != std::string::npos))
      throw InputError(printable(word) + ": nvcc would give this to a shell, so it may not have $, ` or \"");
  }
  words.insert(words.begin(), {nvcc(), "-ccbin", host_compiler(), "-std=c++20", "-lineinfo",
                               "--expt-relaxed-constexpr", "--expt-extended-lambda", "-Xcompiler", "-fPIC"});
  run_or_throw(words);
}

CompiledUnit compile_unit(const ScratchFolder& folder, const std::string& source,
                          const std::vector<std::string>& asked) {
  const std::vector<std::string> flags = without_targets(asked);
  const std::string name = std::to_string(fingerprint(source));
  const std::string own = folder / name;
  std::filesystem::create_directory(own);
  const auto run = [&](std::vector<std::string> words) {
    words.insert(words.end(), {"-I", folder.headers("emulator"), "-I", folder.headers("include"), "-include",
                               "emulated_device.h", "-gencode", "arch=compute_80,code=compute_80", "-w"});
    words.insert(words.end(), flags.begin(), flags.end());
    words.insert(words.end(), {"-x", "cu", source});
    run_nvcc(std::move(words));
  };
  std::future<void> unoptimised =
      std::async(std::launch::async, [&] { run({"-ptx", "-Xcicc", "-O0", "-o", own + "/plain"}); });
  // The host's basic blocks and comparisons show whether a loop will end, and guide the search.
  run({"-c", "-o", own + "/object", "--keep", "--keep-dir", own, "-MD", "-MF", own + "/rule", "-Xcompiler",
       "-O1,-g1,-fno-gnu-unique,-fno-optimize-sibling-calls", "-Xcompiler",
       "-fsanitize-coverage=trace-pc,-fsanitize-coverage=trace-cmp"});
  unoptimised.get();

  CompiledUnit unit{contents_at(own + "/object"), "", contents_at(own + "/plain"), {}, {}};
  for (const auto& entry : std::filesystem::directory_iterator(own)) {
    if (entry.path().extension() == ".ptx") unit.optimised = contents_at(entry.path());
  }
  unit.registers = count_registers(folder.write(name + "/counted.ptx", unit.optimised), flags);
  std::set<std::string> seen;
  for (const std::string& path : prerequisites_in(contents_at(own + "/rule"))) {
    if (!path.starts_with(folder / "") && seen.insert(path).second)
      unit.inputs.emplace_back(std::filesystem::absolute(path), fingerprint(contents_at(path)));
  }
  return unit;
}

std::string link_units(const ScratchFolder& folder, std::vector<CompiledUnit> units,
                       const std::string& entry) {
  EmulatedImage image;
  std::vector<std::string> words = {host_compiler(), "-shared", "-o", folder / "kernel.so",
                                    "-Wl,-Bsymbolic,-z,relro,-z,lazy,--require-defined=" + entry};
  for (const char* symbol : {"malloc", "_Znwm", "_Znam"})
    words.push_back(std::string("-Wl,--wrap=") + symbol);
  // Under their own names, a sanitizer in this process would take them.
  for (const char* kind : {"pc", "cmp1", "cmp2", "cmp4", "cmp8", "const_cmp1", "const_cmp2", "const_cmp4",
                           "const_cmp8", "cmpf", "cmpd", "switch"})
    words.push_back(std::string("-Wl,--wrap=__sanitizer_cov_trace_") + kind);
  for (CompiledUnit& unit : units) {
    words.push_back(folder.write(std::to_string(image.optimised.size()) + ".o", unit.object));
    image.optimised.push_back(std::move(unit.optimised));
    image.unoptimised.push_back(std::move(unit.unoptimised));
    image.registers.push_back(std::move(unit.registers));
    for (const auto& [path, contents] : unit.inputs) {
      if (image.toolkit.empty() && path.ends_with("/cuda_runtime.h"))
        image.toolkit = std::filesystem::canonical(path).parent_path();
    }
  }
  if (const std::string text = registrations(units); !text.empty())
    words.insert(words.end(), {"-fPIC", folder.write("registrations.cpp", text)});
  words.push_back(folder.write("emulator.so", module_image("emulator", resources())));
  run_or_throw(words);
  image.library = contents_at(folder / "kernel.so");
  return packed_text(image);
}

}  // namespace spmdcheck::detail
