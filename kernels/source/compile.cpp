#include <cstring>
#include <filesystem>
#include <set>
#include <sstream>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/kernels/source/compilation.h"

namespace spmdcheck::detail {
namespace {

namespace fs = std::filesystem;

std::string read_file(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  const File file(fs::is_regular_file(status) ? std::fopen(path.c_str(), "rb") : nullptr);
  if (file) return contents_of(fileno(file.get()));
  const std::string cause = error                         ? error.message()
                            : fs::is_regular_file(status) ? std::strerror(errno)
                                                          : "it is no file";
  throw InputError(printable(path) + ": cannot read it: " + cause);
}

std::vector<std::string> command(std::vector<std::string> words, std::string_view flags) {
  std::istringstream stream{std::string(flags)};
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

/// A compiler would take some names for an option, or for a file of options.
std::string source_word(const std::string& path) {
  return path.starts_with('-') || path.starts_with('@') ? "./" + path : path;
}

CompiledUnit compile_users(const ScratchFolder& folder, const std::string& path,
                           const std::vector<std::string>& flags) {
  const std::string text = read_file(path);
  std::string key = fs::absolute(path).string() + "\n" + join(flags, "\n");
  if (!flags.empty()) key += "\n" + fs::current_path().string();
  return cached_unit(key + "\n" + text, [&] { return compile_unit(folder, source_word(path), flags); });
}

std::string link_users(const ScratchFolder& folder, CompiledUnit first, const CompileOptions& options) {
  std::vector<CompiledUnit> units = {std::move(first)};
  for (const std::string& path : options.more_sources)
    units.push_back(compile_users(folder, path, options.flags));
  return link_units(folder, std::move(units), "launch");
}

std::string build_for_gpu(const ScratchFolder& folder, const std::string& path,
                          const CompileOptions& options) {
  const std::string log = folder.headers("launches/log.cu");
  write_file(log, resource("launches/log.cu"), /*durably=*/false);
  std::vector<std::string> words = {"-I", folder.headers("include"), "-x", "cu", source_word(path), log,
                                    "-o", folder / "kernel.so"};
  for (const std::string& other : options.more_sources) words.push_back(source_word(other));
  words.insert(words.end(), options.flags.begin(), options.flags.end());
  if (const std::optional<fs::path> nccl = nccl_library()) {
    // pip's has no libnccl.so, so it is named in full. Only a kernel that calls it comes to need it.
    const fs::path lib = nccl->parent_path();
    words.insert(words.end(), {"-I", lib.parent_path() / "include", "-L", lib, "-Xlinker", "--as-needed",
                               "-l:" + nccl->filename().string(), "-Xlinker", "-rpath=" + lib.string()});
  }
  run_nvcc(command(command(words, toolchain().nvcc_link_flags),
                   "-O2 -arch=native -shared -Xlinker --require-defined=launch"));
  return read_file(folder / "kernel.so");
}

/// All of it but the module.
CompiledKernel outline_of(const std::string& text, const CompileOptions& options) {
  CompiledKernel kernel;
  std::string all = text;
  for (const std::string& path : options.more_sources) all += "\n" + read_file(path);
  all += "\n" + join(options.flags, " ");
  const std::vector<CppToken> tokens = cpp_tokens(all);
  const auto number = [&](size_t i) { return std::strtoll(std::string(tokens[i].text).c_str(), nullptr, 0); };
  std::set<int64_t> numbers;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const bool is_shift = i >= 3 && tokens[i - 1] == "<" && tokens[i - 2] == "<" && number(i - 3) == 1;
    numbers.insert(is_shift && number(i) < 32 ? int64_t{1} << number(i) : number(i));
    if (i > 0 && tokens[i] == "launch" && tokens[i - 1] == "void" &&
        tokens[i].text.data() < all.data() + text.size())
      kernel.line = tokens[i].line;
  }
  kernel.numbers.assign(numbers.upper_bound(4), numbers.upper_bound(1 << 20));
  return kernel;
}

}  // namespace

SourceFile read_source(const std::string& path) { return {path, read_file(path)}; }

CompiledKernel compile_kernel(const std::string& path, Backend backend, const CompileOptions& options) {
  require_backend(backend);
  CompiledKernel kernel = outline_of(read_file(path), options);
  const ScratchFolder folder;
  kernel.module = backend == Backend::cuda
                      ? build_for_gpu(folder, path, options)
                      : link_users(folder, compile_users(folder, path, options.flags), options);
  return kernel;
}

CompiledKernel compile_edited(const SourceFile& file, const CompileOptions& options) {
  CompiledKernel kernel = outline_of(file.text, options);
  const ScratchFolder folder;
  std::vector<std::string> flags = {"-I", fs::absolute(file.path).parent_path()};
  flags.insert(flags.end(), options.flags.begin(), options.flags.end());
  const std::string source = folder.write_source(fs::path(file.path).filename().string(), file.text);
  kernel.module = link_users(folder, compile_unit(folder, source, flags), options);
  return kernel;
}

BuiltinSources::BuiltinSources() {
  for (const Resource& each : resources()) {
    if (each.name.starts_with("kernels/cuda/"))
      files_.push_back({std::string(each.name), std::string(each.bytes)});
  }
}

bool BuiltinSources::reads(const SourceFile& file, const std::string& path) const {
  return file.path == path || std::ranges::any_of(files_, [&](const SourceFile& other) {
           const std::string line = "#include \"" + fs::path(other.path).filename().string() + "\"";
           return file.text.find(line) != std::string::npos && reads(other, path);
         });
}

std::string BuiltinSources::module(const SourceFile& edited) const {
  const ScratchFolder folder;
  std::string all;
  std::vector<std::string> paths;
  for (const SourceFile& file : files_) {
    paths.push_back(folder.write_source(file.path, file.path == edited.path ? edited.text : file.text));
    all += file.text;
  }
  std::vector<CompiledUnit> units;
  for (size_t i = 0; i < files_.size(); ++i) {
    if (!paths[i].ends_with(".cu")) continue;
    const auto compile = [&] { return compile_unit(folder, paths[i], {}); };
    units.push_back(reads(files_[i], edited.path) ? compile()
                                                  : cached_unit(files_[i].path + "\n" + all, compile));
  }
  return link_units(folder, std::move(units), "spmdcheck_kernels");
}

}  // namespace spmdcheck::detail
