#include <dwarf.h>
#include <elfutils/libdw.h>

#include <memory>

#include "spmdcheck/kernels/runtime/module.h"

namespace spmdcheck::emulator {
namespace {

Dwarf_Word number_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number);
  return number;
}

}  // namespace

struct HostLines::Handles {
  std::unique_ptr<Elf, decltype(&elf_end)> elf = {nullptr, elf_end};
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf = {nullptr, dwarf_end};
};

HostLines::HostLines(std::string library)
    : library_(std::move(library)), handles_(std::make_unique<Handles>()) {
  elf_version(EV_CURRENT);
  handles_->elf.reset(elf_memory(library_.data(), library_.size()));
  handles_->dwarf.reset(dwarf_begin_elf(handles_->elf.get(), DWARF_C_READ, nullptr));
}

HostLines::~HostLines() = default;

std::vector<std::pair<std::string, uint64_t>> HostLines::frames_at(uint64_t offset) const {
  Dwarf_Die unit;
  Dwarf_Line* line = dwarf_getsrc_die(dwarf_addrdie(handles_->dwarf.get(), offset, &unit), offset);
  int number = 0;
  Dwarf_Files* files = nullptr;
  if (dwarf_lineno(line, &number) != 0 || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return {};
  std::vector<std::pair<std::string, uint64_t>> frames;
  const auto add = [&](const char* file, Dwarf_Word at) {
    if (file != nullptr) frames.emplace_back(file, at);
  };
  add(dwarf_linesrc(line, nullptr, nullptr), number);
  // Down through the entries that hold the address, so the outermost call comes first.
  std::vector<Dwarf_Die> calls;
  Dwarf_Die entry = unit;
  for (bool found = dwarf_child(&entry, &entry) == 0; found;) {
    const bool holds = dwarf_haspc(&entry, offset) > 0;
    if (holds && dwarf_tag(&entry) == DW_TAG_inlined_subroutine) calls.insert(calls.begin(), entry);
    found = (holds ? dwarf_child(&entry, &entry) : dwarf_siblingof(&entry, &entry)) == 0;
  }
  for (Dwarf_Die& call : calls)
    add(dwarf_filesrc(files, number_of(call, DW_AT_call_file), nullptr, nullptr),
        number_of(call, DW_AT_call_line));
  return frames;
}

}  // namespace spmdcheck::emulator
