#include "spmdcheck/kernels/runtime/module.h"

#include <execinfo.h>
#include <link.h>

#include <algorithm>
#include <filesystem>

#include "spmdcheck/kernels/backend/image.h"
#include "spmdcheck/kernels/runtime/runtime.h"

namespace spmdcheck::emulator {
namespace {

namespace fs = std::filesystem;

/// The library is what the linker has just written, so its tables are trusted.
template <class T>
T entry_of(std::string_view image, size_t table, size_t i) {
  T entry;
  image.copy(reinterpret_cast<char*>(&entry), sizeof(T), table + i * sizeof(T));
  return entry;
}

/// Empty for a library's file.
std::string shown_name(std::string_view path, const std::string& toolkit) {
  const auto has = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  if (has(detail::kSourcesFolder))
    return std::string(path.substr(path.find(detail::kSourcesFolder) + detail::kSourcesFolder.size()));
  std::error_code ignored;
  std::string name = fs::weakly_canonical(path, ignored);
  if (has(detail::kHeadersFolder) || has("/include/c++/") || has("/lib/gcc/") || has("tmpxft_") ||
      name.starts_with("/usr/include/") || name.starts_with(toolkit + "/"))
    return "";
  const std::string here = fs::current_path(ignored).string() + "/";
  return name.starts_with(here) ? name.substr(here.size()) : name;
}

/// Those of a kernel's stub are set at its first launch, and stay right.
bool is_nvccs(std::string_view symbol) {
  return symbol.find("__device_stub__") != std::string_view::npos ||
         symbol.find("__nv_") != std::string_view::npos;
}

}  // namespace

Module::Module(detail::EmulatedImage own)
    : image(std::move(own)),
      lines([this](std::string_view path) { return shown_name(path, image.toolkit); }),
      optimised(image.optimised, true, lines),
      unoptimised(image.unoptimised, false, lines),
      host_lines_(image.library) {
  for (size_t unit = 0; unit < image.registers.size(); ++unit) {
    for (const auto& [symbol, count] : image.registers[unit])
      registers_[optimised.kernel(unit, symbol)] = count;
  }
  const std::string_view library = image.library;
  if (library.empty()) return;
  const auto header = entry_of<ElfW(Ehdr)>(library, 0, 0);
  size_t variables_begin = 0;
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = entry_of<ElfW(Phdr)>(library, header.e_phoff, i);
    if (segment.p_type == PT_LOAD) host_size = segment.p_vaddr + segment.p_memsz;
    if (segment.p_type == PT_GNU_RELRO) variables_begin = segment.p_vaddr + segment.p_memsz;
  }
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const auto table = entry_of<ElfW(Shdr)>(library, header.e_shoff, i);
    if (table.sh_type != SHT_SYMTAB) continue;
    const char* names =
        library.data() + entry_of<ElfW(Shdr)>(library, header.e_shoff, table.sh_link).sh_offset;
    for (size_t j = 0; j < table.sh_size / sizeof(ElfW(Sym)); ++j) {
      const auto symbol = entry_of<ElfW(Sym)>(library, table.sh_offset, j);
      const auto begin = static_cast<uint32_t>(symbol.st_value);
      if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && begin >= variables_begin &&
          !is_nvccs(names + symbol.st_name))
        host_variables.push_back({begin, static_cast<uint32_t>(begin + symbol.st_size)});
    }
  }
}

uint32_t Module::registers_of(const Function& kernel) const {
  constexpr uint32_t kUsualRegisters = 32;
  const auto found = registers_.find(&kernel);
  return found != registers_.end() ? found->second : kUsualRegisters;
}

const std::vector<std::string>& Module::host_lines_at(uint64_t offset) const {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = known_lines_.try_emplace(offset);
  if (!is_new) return entry->second;
  for (const auto& [path, line] : host_lines_.frames_at(offset)) {
    if (const std::string name = lines.name_of(path); !name.empty())
      entry->second.push_back(name + ":" + std::to_string(line));
  }
  return entry->second;
}

HostCode::HostCode(const Module& module)
    : module_(module),
      path_(module.image.library.empty() ? "" : detail::path_of_image(module.image.library)) {}

HostCode::~HostCode() {
  if (library_ != nullptr) dlclose(library_);
}

void* HostCode::symbol(const char* name) const { return detail::symbol_in(library_, name); }

std::string HostCode::variables() const {
  std::string bytes;
  for (const Extent& each : module_.host_variables)
    bytes.append(reinterpret_cast<const char*>(Range{nullptr, base_ + each.begin}.host()),
                 each.end - each.begin);
  return bytes;
}

void HostCode::refresh() {
  if (!must_reload_ && variables() == variables_when_loaded_) return;
  must_reload_ = true;
  if (library_ != nullptr) {
    // What its destructors would free went with the last case. With no rank, such calls do nothing.
    Rank* rank = std::exchange(current, nullptr);
    dlclose(std::exchange(library_, nullptr));
    current = rank;
  }
  registered.clear();
  units = base_ = 0;
  // A function that nothing defines, such as one of cuBLAS's, matters only if it is called.
  library_ = dlopen(path_.c_str(), RTLD_LAZY);
  if (library_ == nullptr)
    fail(FaultKind::unsupported, std::string("the emulator cannot load the file: ") + dlerror());
  must_reload_ = !current->memory.is_empty() || !current->events.empty() ||
                 current->streams.exists(Streams::kCallers + 1) || !current->shared_bytes_allowed.empty() ||
                 current->clock > 1;
  const link_map* map = nullptr;
  dlinfo(library_, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  base_ = map->l_addr;
  variables_when_loaded_ = variables();
}

std::string_view HostCode::site_at(const void* code) {
  const uint32_t offset = offset_of(code);
  const auto [entry, is_new] = sites_.try_emplace(offset);
  if (is_new && offset != 0 && !module_.host_lines_at(offset).empty())
    entry->second = line_text(module_.host_lines_at(offset)[0]);
  return entry->second;
}

std::string_view HostCode::site_among(std::span<void* const> frames) {
  for (size_t i = 0; i < frames.size(); ++i) {
    if (const std::string_view own = site_at(static_cast<const char*>(frames[i]) - (i > 0 ? 1 : 0));
        !own.empty())
      return own;
  }
  return {};
}

std::string_view HostCode::site(const void* return_address) {
  const std::string_view own = site_at(static_cast<const char*>(return_address) - 1);
  if (!own.empty() || offset_of(return_address) == 0) return own;
  std::array<void*, 32> frames{};
  return site_among(std::span(frames).first(backtrace(frames.data(), frames.size())));
}

void HostCode::add_new_lines(const void* return_address, std::vector<std::string>& lines) {
  const uint32_t offset = offset_of(return_address);
  if (offset == 0 || !given_.insert(offset).second) return;
  const std::vector<std::string>& own = module_.host_lines_at(offset - 1);
  lines.insert(lines.end(), own.begin(), own.end());
}

}  // namespace spmdcheck::emulator
