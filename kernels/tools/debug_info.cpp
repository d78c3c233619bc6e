// Reads a module's DWARF. It is a module itself, so that the library does not need libdw.
#include <dwarf.h>
#include <elfutils/libdw.h>

#include <memory>

#include "spmdcheck/kernels/source/source.h"

namespace spmdcheck::detail {
namespace {

Dwarf_Word number_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number);
  return number;
}

Frames frames_at(Dwarf* dwarf, Dwarf_Addr address) {
  Dwarf_Die unit;
  Dwarf_Line* line = dwarf_getsrc_die(dwarf_addrdie(dwarf, address, &unit), address);
  int number = 0;
  Dwarf_Files* files = nullptr;
  if (dwarf_lineno(line, &number) != 0 || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return {};
  Frames frames;
  const auto add = [&](const char* file, Dwarf_Word at) {
    if (file != nullptr) frames.push_back(std::string(file) + ":" + std::to_string(at));
  };
  add(dwarf_linesrc(line, nullptr, nullptr), number);
  // Down through the entries that hold the address, so the outermost call comes first.
  std::vector<Dwarf_Die> calls;
  Dwarf_Die entry = unit;
  for (bool found = dwarf_child(&entry, &entry) == 0; found;) {
    const bool holds = dwarf_haspc(&entry, address) > 0;
    if (holds && dwarf_tag(&entry) == DW_TAG_inlined_subroutine) calls.insert(calls.begin(), entry);
    found = (holds ? dwarf_child(&entry, &entry) : dwarf_siblingof(&entry, &entry)) == 0;
  }
  for (Dwarf_Die& call : calls)
    add(dwarf_filesrc(files, number_of(call, DW_AT_call_file), nullptr, nullptr),
        number_of(call, DW_AT_call_line));
  return frames;
}

}  // namespace

extern "C" void spmdcheck_frames(std::string_view module, const std::vector<uint32_t>& places,
                                 std::vector<Frames>& frames) {
  std::string image(module);
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_memory(image.data(), image.size()), elf_end);
  const std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf(dwarf_begin_elf(elf.get(), DWARF_C_READ, nullptr),
                                                           dwarf_end);
  for (size_t i = 0; i < places.size() && dwarf; ++i) frames[i] = frames_at(dwarf.get(), places[i]);
}

}  // namespace spmdcheck::detail
