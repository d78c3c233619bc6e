#include "module.h"

#include <cxxabi.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "rank.h"
#include "spmdcheck/kernels/backend/image.h"
#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::emulator {
namespace {

constexpr std::string_view kSharedPrefix = "spmdcheck_shared_";
constexpr std::string_view kComparisonHook = "__wrap___sanitizer_cov_trace_const_cmp";
constexpr std::string_view kDynamicShared = "spmdcheck_dynamic_shared";

/// The images are what the linker has just written, so their tables are trusted.
template <class T>
T entry_of(std::string_view image, size_t table, size_t i) {
  T entry;
  image.copy(reinterpret_cast<char*>(&entry), sizeof(T), table + i * sizeof(T));
  return entry;
}

/// The variable's own name, without its function or namespace.
std::string short_name(const char* symbol) {
  char* demangled = abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr);
  std::string name = demangled != nullptr ? demangled : symbol;
  std::free(demangled);
  name.erase(0, name.find_last_of(':') + 1);
  return name.substr(0, name.find_first_of(".#"));
}

}  // namespace

Module::Module(std::string_view image, Memory& memory)
    : image_(image), memory_(memory), path_(detail::path_of_image(image)) {}

Module::~Module() {
  if (library_ != nullptr) dlclose(library_);
}

void* Module::symbol(const char* name) const { return detail::symbol_in(library_, name); }

void Module::refresh() {
  if (must_reload_ || variables() != variables_when_loaded_) load();
  for (auto& [begin, region] : memory_.regions()) {
    if (region.space == Space::shared && region.was_accessed())
      std::memset(Range{&region, begin}.data(), detail::kPoison, region.size);
    region.forget_accesses();
    region.last_store = 0;
  }
}

void Module::load() {
  must_reload_ = true;
  memory_.remove_module_regions();
  if (library_ != nullptr) {
    // What its destructors would free went with the last case. With no rank, such calls do nothing.
    Rank* rank = std::exchange(current, nullptr);
    dlclose(std::exchange(library_, nullptr));
    current = rank;
  }
  library_ = detail::open_library(path_);
  must_reload_ = !memory_.regions().empty();

  const link_map* map = nullptr;
  dlinfo(library_, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  base_ = map->l_addr;
  const auto header = entry_of<ElfW(Ehdr)>(image_, 0, 0);
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = entry_of<ElfW(Phdr)>(image_, header.e_phoff, i);
    if (segment.p_type == PT_LOAD) size_ = segment.p_vaddr + segment.p_memsz;
    if (segment.p_type == PT_GNU_RELRO) variables_begin_ = segment.p_vaddr + segment.p_memsz;
  }
  add_variables();
  variables_when_loaded_ = variables();
}

void Module::add_variables() {
  dynamic_shared_ = nullptr;
  static_shared_.clear();
  const auto header = entry_of<ElfW(Ehdr)>(image_, 0, 0);
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const auto table = entry_of<ElfW(Shdr)>(image_, header.e_shoff, i);
    if (table.sh_type != SHT_SYMTAB) continue;
    const char* names = image_.data() + entry_of<ElfW(Shdr)>(image_, header.e_shoff, table.sh_link).sh_offset;
    for (size_t j = 0; j < table.sh_size / sizeof(ElfW(Sym)); ++j) {
      const auto symbol = entry_of<ElfW(Sym)>(image_, table.sh_offset, j);
      reports_comparisons_ |= std::string_view(names + symbol.st_name).starts_with(kComparisonHook);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_value < variables_begin_) continue;
      if (symbol.st_size == 0) continue;
      const std::string name = short_name(names + symbol.st_name);
      const uintptr_t begin = base_ + symbol.st_value;
      if (name == kDynamicShared) {
        dynamic_shared_ = &memory_.add(begin + kSharedGap, 0, Space::shared, "dynamic shared memory");
      } else if (name.starts_with(kSharedPrefix)) {
        static_shared_.push_back(&memory_.add(begin + kSharedGap, symbol.st_size - 2 * kSharedGap,
                                              Space::shared, "shared " + name.substr(kSharedPrefix.size())));
      } else {
        const bool counter = std::string_view(names + symbol.st_name).starts_with("__gcov");
        memory_.add(begin, symbol.st_size, counter ? Space::unchecked : Space::variable, name);
      }
    }
  }
}

std::string Module::variables() const {
  std::string bytes;
  for (const auto& [begin, region] : memory_.regions()) {
    if (region.space == Space::variable)
      bytes.append(reinterpret_cast<const char*>(Range{nullptr, begin}.data()), region.size);
  }
  return bytes;
}

}  // namespace spmdcheck::emulator
