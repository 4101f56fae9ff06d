#include "emit/llvm/link.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "base/error.h"
#include "runtime/cpu/image.h"

namespace lissom::emit::llvm {
namespace {

using runtime::cpu::ImageHeader;
using runtime::cpu::ImportSlot;

template <class T>
std::vector<T> read_array(std::string_view bytes) {
  std::vector<T> items(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(T));
  return items;
}

class Linker {
 public:
  explicit Linker(std::string_view object) : object_(object), image_(sizeof(ImageHeader), '\0') {
    const auto header = read_array<Elf64_Ehdr>(object.substr(0, sizeof(Elf64_Ehdr))).at(0);
    sections_ =
        read_array<Elf64_Shdr>(object.substr(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
    const auto table = std::ranges::find(sections_, SHT_SYMTAB, &Elf64_Shdr::sh_type);
    ensure(table != sections_.end(), "the object file has no symbols");
    symbols_ = read_array<Elf64_Sym>(contents(*table));
    names_ = contents(sections_.at(table->sh_link));
  }

  std::string link(std::string_view entry) && {
    add_imports();
    add_sections();
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != SHT_RELA || !section_places_.contains(section.sh_info)) continue;
      for (const auto& relocation : read_array<Elf64_Rela>(contents(section))) {
        relocate(section_places_.at(section.sh_info), relocation);
      }
    }
    const auto found =
        std::ranges::find(symbols_, entry, [&](const Elf64_Sym& symbol) { return name(symbol); });
    ensure(found != symbols_.end(), "the object file does not define {}", entry);
    put(0, ImageHeader{.entry = place_of(*found),
                       .imports = static_cast<uint32_t>(import_places_.size())});
    return std::move(image_);
  }

 private:
  std::string_view contents(const Elf64_Shdr& section) const {
    return object_.substr(section.sh_offset, section.sh_size);
  }

  std::string_view name(const Elf64_Sym& symbol) const {
    const std::string_view rest = names_.substr(symbol.st_name);
    return rest.substr(0, rest.find('\0'));
  }

  template <class T>
  void put(size_t place, const T& value) {
    image_.resize(std::max(image_.size(), place + sizeof(T)));
    std::memcpy(image_.data() + place, &value, sizeof(T));
  }

  void add_imports() {
    for (const Elf64_Sym& symbol : symbols_) {
      if (symbol.st_shndx != SHN_UNDEF || name(symbol).empty()) continue;
      const std::optional<uint16_t> number = runtime::cpu::find_import(name(symbol));
      ensure(number.has_value(), "the code needs {}, which the runtime lacks", name(symbol));
      import_places_[name(symbol)] = image_.size();
      put(image_.size(), ImportSlot{.number = number.value_or(0)});
    }
  }

  void add_sections() {
    for (size_t index = 0; index < sections_.size(); ++index) {
      const Elf64_Shdr& section = sections_[index];
      // Nothing unwinds through a kernel.
      if ((section.sh_flags & SHF_ALLOC) == 0 || section.sh_type == SHT_X86_64_UNWIND) continue;
      ensure((section.sh_flags & SHF_WRITE) == 0, "the code has writable data");
      const size_t alignment = std::max<size_t>(section.sh_addralign, 1);
      image_.resize((image_.size() + alignment - 1) / alignment * alignment);
      section_places_[index] = image_.size();
      image_ += contents(section);
    }
  }

  uint32_t place_of(const Elf64_Sym& symbol) const {
    if (symbol.st_shndx == SHN_UNDEF) return import_places_.at(name(symbol));
    return section_places_.at(symbol.st_shndx) + symbol.st_value;
  }

  void relocate(size_t section_place, const Elf64_Rela& relocation) {
    const Elf64_Sym& symbol = symbols_.at(ELF64_R_SYM(relocation.r_info));
    const uint32_t type = ELF64_R_TYPE(relocation.r_info);
    const bool wants_address =
        symbol.st_shndx == SHN_UNDEF &&
        (type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX || type == R_X86_64_REX_GOTPCRELX);
    ensure(wants_address || type == R_X86_64_PC32 || type == R_X86_64_PLT32,
           "the code has a relocation of type {} against {}", type, name(symbol));
    const size_t target = place_of(symbol) + (wants_address ? offsetof(ImportSlot, address) : 0);
    const size_t place = section_place + relocation.r_offset;
    put(place, static_cast<int32_t>(target + relocation.r_addend - place));
  }

  std::string_view object_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Sym> symbols_;
  std::string_view names_;
  std::string image_;
  std::map<size_t, size_t> section_places_;
  std::map<std::string_view, size_t> import_places_;
};

}  // namespace

std::string link_image(std::string_view object, std::string_view entry) {
  return Linker(object).link(entry);
}

}  // namespace lissom::emit::llvm
