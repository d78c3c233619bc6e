#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <set>
#include <sstream>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/kernels/source/source.h"

namespace spmdcheck::detail {
namespace {

namespace fs = std::filesystem;

class ScratchFolder {
 public:
  ScratchFolder() : path_(fs::absolute(fs::temp_directory_path()) / "spmdcheck-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr)
      throw std::system_error(errno, std::generic_category(), "cannot make " + path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  std::string write(std::string_view name, std::string_view text) const {
    std::string path = *this / name;
    fs::create_directories(fs::path(path).parent_path());
    const File file(std::fopen(path.c_str(), "wb"));
    if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
    write_all(file.get(), text, path);
    if (std::fflush(file.get()) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot write " + path);
    return path;
  }

  void write_headers() const {
    for (const Resource& each : resources()) {
      if (each.name.ends_with(".h")) write(each.name, each.bytes);
    }
  }

 private:
  std::string path_;
};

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

std::string advice_on(const std::string& complaint) {
  if (complaint.find("`launch' not defined") != std::string::npos)
    return "The file must define: extern \"C\" void launch(const spmdcheck::Call& call)";
  const bool unknown_name = complaint.find("was not declared") != std::string::npos ||
                            complaint.find("has no member") != std::string::npos;
  return unknown_name ? "If this is a name of CUDA's, the emulator lacks it; --backend cuda uses nvcc." : "";
}

/// Why a header of CUDA's is missing, if that is the complaint.
std::string missing_library(const std::string& complaint) {
  for (const char* header : {"cub/", "thrust/", "cuda/", "cute/", "cutlass/", "cooperative_groups", "mma.h",
                             "cuda_", "cublas", "curand", "cudnn", "cusparse"}) {
    if (complaint.find(std::string("error: ") + header) != std::string::npos) {
      return "The emulator cannot run code that needs this header, so there is no verdict. "
             "Check it on a GPU with --backend cuda.";
    }
  }
  return "";
}

/// Returns its warnings.
std::string run_compiler(const std::vector<std::string>& words,
                         std::string (*advice)(const std::string&) = advice_on) {
  const Finished done = run_program(words);
  if (done.succeeded) return done.output;
  std::string message = done.output + advice(done.output);
  if (message.ends_with('\n')) message.pop_back();
  throw InputError(message.empty() ? words.front() + " failed, and did not say why" : message);
}

/// Makes kernel.o. Headers are also looked for `beside`.
void compile_for_emulator(const std::string& source, const ScratchFolder& folder, const std::string& beside) {
  const Toolchain& tools = toolchain();
  const std::string compiler = emulator_compiler();
  run_compiler(command({compiler, "-isystem", folder / "emulator", "-isystem", folder / "include", "-iquote",
                        beside, "-x", "c++", source, "-o", folder / "cuda.ii"},
                       tools.preprocess_flags),
               missing_library);
  const std::string rewritten = folder.write("kernel.ii", rewrite_cuda(read_file(folder / "cuda.ii")));
  std::vector<std::string> compile =
      command({compiler, rewritten, "-o", folder / "kernel.o", "-Wuninitialized", "-Wmaybe-uninitialized"},
              tools.compile_flags);
  // They show whether a loop will end, and guide a fuzzer.
  compile.emplace_back("-fsanitize-coverage=trace-cmp");
  if (run_compiler(compile).find("uninitialized]") != std::string::npos) {
    // Local variables then start as garbage, and not as a lucky zero. This is not done to every file because
    // GCC 12.2 then clears the wrong bytes of a struct that holds a long array of structs.
    compile.emplace_back("-ftrivial-auto-var-init=pattern");
    run_program(compile);
  }
}

/// Makes kernel.so, from the objects and flags in `words`.
void link_for_emulator(std::vector<std::string> words, const ScratchFolder& folder) {
  words.insert(words.begin(), emulator_compiler());
  words.insert(words.end(), {folder.write("emulator.so", resource("emulator")), "-o", folder / "kernel.so"});
  run_compiler(command(std::move(words), toolchain().link_flags));
}

void build_for_emulator(const std::string& source, const ScratchFolder& folder, const std::string& original) {
  compile_for_emulator(source, folder, fs::absolute(original).parent_path());
  link_for_emulator({folder / "kernel.o", "-Wl,--require-defined=launch"}, folder);
}

void build_for_gpu(const std::string& source, const ScratchFolder& folder) {
  const std::string log = folder.write("launches/log.cu", resource("launches/log.cu"));
  std::vector<std::string> words = {nvcc(), "-I", folder / "include",  "-x", "cu", source,
                                    log,    "-o", folder / "kernel.so"};
  if (const std::optional<fs::path> nccl = nccl_library()) {
    // pip's has no libnccl.so, so it is named in full. Only a kernel that calls it comes to need it.
    const fs::path lib = nccl->parent_path();
    words.insert(words.end(), {"-I", lib.parent_path() / "include", "-L", lib, "-Xlinker", "--as-needed",
                               "-l:" + nccl->filename().string(), "-Xlinker", "-rpath=" + lib.string()});
  }
  run_compiler(command(command(words, toolchain().nvcc_link_flags),
                       "-std=c++20 -O2 -lineinfo -arch=native -shared -Xcompiler -fPIC "
                       "--expt-relaxed-constexpr -Xlinker --require-defined=launch"));
}

void note_numbers(const std::string& text, CompiledKernel& kernel) {
  const std::vector<CppToken> tokens = cpp_tokens(text);
  const auto number = [&](size_t i) { return std::strtoll(std::string(tokens[i].text).c_str(), nullptr, 0); };
  std::set<int64_t> numbers;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const bool is_shift = i >= 3 && tokens[i - 1] == "<" && tokens[i - 2] == "<" && number(i - 3) == 1;
    numbers.insert(is_shift && number(i) < 32 ? int64_t{1} << number(i) : number(i));
    if (i > 0 && tokens[i] == "launch" && tokens[i - 1] == "void") kernel.line = tokens[i].line;
  }
  kernel.numbers.assign(numbers.upper_bound(4), numbers.upper_bound(1 << 20));
}

}  // namespace

SourceFile read_source(const std::string& path) { return {path, read_file(path)}; }

CompiledKernel compile_kernel(const std::string& path, Backend backend) {
  CompiledKernel kernel;
  note_numbers(read_file(path), kernel);
  const ScratchFolder folder;
  folder.write_headers();
  // A compiler would take these for an option, or for a file of options.
  const std::string source = path.starts_with('-') || path.starts_with('@') ? "./" + path : path;
  backend == Backend::cuda ? build_for_gpu(source, folder) : build_for_emulator(source, folder, path);
  kernel.module = read_file(folder / "kernel.so");
  return kernel;
}

CompiledKernel compile_edited(const SourceFile& file) {
  CompiledKernel kernel;
  note_numbers(file.text, kernel);
  const ScratchFolder folder;
  folder.write_headers();
  build_for_emulator(folder.write("edited/" + fs::path(file.path).filename().string(), file.text), folder,
                     file.path);
  kernel.module = read_file(folder / "kernel.so");
  return kernel;
}

std::string compile_object(const std::vector<SourceFile>& files, const std::string& path) {
  const ScratchFolder folder;
  folder.write_headers();
  for (const SourceFile& file : files) folder.write(file.path, file.text);
  compile_for_emulator(folder / path, folder, folder / "");
  return read_file(folder / "kernel.o");
}

std::string link_objects(const std::vector<std::string>& objects) {
  const ScratchFolder folder;
  std::vector<std::string> paths(objects.size());
  for (size_t i = 0; i < objects.size(); ++i) paths[i] = folder.write(std::to_string(i) + ".o", objects[i]);
  link_for_emulator(std::move(paths), folder);
  return read_file(folder / "kernel.so");
}

}  // namespace spmdcheck::detail
