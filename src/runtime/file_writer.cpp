#include <algorithm>
#include <unordered_map>

#include <map>
#include "program_generated.h"
#include "runtime/decoder.h"
#include "runtime/file_layout.h"
#include "runtime/program_file.h"

namespace lissom::runtime {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

std::string_view padding_after(size_t bytes) {
  static constexpr std::array<char, kPlacementAlignment> kZeros{};
  return {kZeros.data(), padded(static_cast<int64_t>(bytes)) - bytes};
}

// Equal bytes are stored once, whichever programs they belong to.
class Blobs {
 public:
  uint32_t add(const SharedBytes& bytes) {
    const uint64_t sum = checksum(bytes.text());
    const auto [entry, is_new] = numbers.try_emplace({sum, bytes.text()}, index.size());
    if (!is_new) return entry->second;
    index.emplace_back(total_bytes, bytes.size, sum);
    contents.push_back(bytes.text());
    total_bytes += bytes.size + padding_after(bytes.size).size();
    return index.size() - 1;
  }

  std::vector<stored::Blob> index;
  std::vector<std::string_view> contents;
  std::map<std::pair<uint64_t, std::string_view>, uint32_t> numbers;
  uint64_t total_bytes = 0;
};

// No call has two arguments that write, so the file's bytes do not depend on the C++ compiler.
class ProgramWriter {
 public:
  ProgramWriter(FlatBufferBuilder& out, Blobs& blobs) : out_(out), blobs_(blobs) {}

  Offset<stored::Program> write(const Program& program) {
    const auto target = out_.CreateString(program.target);
    const auto inputs = write_all<Offset<stored::Port>>(program.inputs);
    const auto outputs = write_all<Offset<stored::Port>>(program.outputs);
    const auto metadata = write_all<Offset<stored::Entry>>(program.metadata);
    const auto constants = write_all(program.constants);
    const auto code = write_all<Offset<stored::Code>>(program.code);
    const auto buffers = write_all<Offset<stored::Buffer>>(program.buffers);
    const auto steps = write_all<Offset<stored::Step>>(program.steps);
    const auto stretches = write_all<Offset<stored::Stretch>>(program.stretches);
    const auto script = write_all<Offset<stored::Instruction>>(program.script);
    const auto plans = write_all<Offset<stored::Plan>>(program.plans);
    const auto textures = write_all<Offset<stored::ConstantTexture>>(program.constant_textures);
    const auto offloads = write_all<Offset<stored::Offload>>(program.offloads);
    const auto decoder = program.decoder ? write(*program.decoder) : Offset<stored::Decoder>();
    const auto atoms = out_.CreateVector(atoms_);
    const auto dims = out_.CreateVector(dims_);
    return stored::CreateProgram(out_, static_cast<uint8_t>(program.device), target,
                                 program.architecture, atoms, dims, inputs, outputs, metadata,
                                 constants, code, buffers, steps, stretches, script, program.slots,
                                 plans, textures, offloads, decoder);
  }

 private:
  template <class Stored = uint32_t, class Items>
  Offset<flatbuffers::Vector<Stored>> write_all(const Items& items) {
    std::vector<Stored> written;
    written.reserve(items.size());
    for (const auto& item : items) written.push_back(write(item));
    return out_.CreateVector(written);
  }

  uint32_t write(const SharedBytes& bytes) { return blobs_.add(bytes); }

  uint32_t write(const Atom& atom) {
    const Dim key(atom);
    if (const auto found = atom_numbers_.find(key); found != atom_numbers_.end()) {
      return found->second;
    }
    const uint32_t left = write(atom->left);
    const uint32_t right = write(atom->right);
    atoms_.push_back(stored::CreateAtom(out_, static_cast<uint8_t>(atom->kind),
                                        out_.CreateSharedString(atom->name), left, right,
                                        atom->range.min, atom->range.max));
    return atom_numbers_[key] = atoms_.size() - 1;
  }

  Offset<stored::Term> write(const Term& term) {
    return stored::CreateTerm(out_, term.coefficient, write_all(term.factors));
  }

  uint32_t write(const Dim& dim) {
    if (const auto found = dim_numbers_.find(dim); found != dim_numbers_.end()) {
      return found->second;
    }
    const auto terms = write_all<Offset<stored::Term>>(dim.terms());
    dims_.push_back(stored::CreateDim(out_, terms, dim.constant_term()));
    return dim_numbers_[dim] = dims_.size() - 1;
  }

  Offset<stored::Port> write(const Port& port) {
    const auto name = out_.CreateString(port.name);
    return stored::CreatePort(out_, name, static_cast<uint8_t>(port.dtype), write_all(port.shape),
                              port.form.is_optional, port.form.is_sequence, port.form.has_rank,
                              port.has_default, port.form.is_any);
  }

  Offset<stored::Stretch> write(const Stretch& stretch) {
    const auto inputs = write_all<Offset<stored::Port>>(stretch.inputs);
    const auto outputs = write_all<Offset<stored::Port>>(stretch.outputs);
    return stored::CreateStretch(out_, stretch.first_step, stretch.end_step, stretch.first_buffer,
                                 stretch.end_buffer, inputs, outputs);
  }

  Offset<stored::Instruction> write(const Instruction& instruction) {
    const auto origin = out_.CreateSharedString(instruction.origin);
    const auto operands = out_.CreateVector(instruction.operands);
    const auto results = out_.CreateVector(instruction.results);
    const auto symbols = write_all(instruction.symbols);
    const auto sizes = write_all(instruction.sizes);
    const auto texts = out_.CreateVectorOfStrings(instruction.texts);
    return stored::CreateInstruction(out_, static_cast<uint8_t>(instruction.kind), origin, operands,
                                     results, symbols, sizes, texts, instruction.number,
                                     static_cast<uint8_t>(instruction.dtype),
                                     instruction.form.is_optional, instruction.form.is_sequence,
                                     instruction.form.has_rank, instruction.form.is_any);
  }

  Offset<stored::Entry> write(const std::pair<const std::string, std::string>& entry) {
    const auto key = out_.CreateString(entry.first);
    return stored::CreateEntry(out_, key, out_.CreateString(entry.second));
  }

  Offset<stored::Code> write(const Code& code) {
    const auto name = out_.CreateString(code.name);
    const uint32_t bytes = write(code.bytes);
    return stored::CreateCode(out_, name, bytes,
                              code.ptx.size > 0 ? static_cast<int32_t>(write(code.ptx)) : -1,
                              code.cpu_level);
  }

  Offset<stored::Plan> write(const Plan& plan) {
    const auto shapes = out_.CreateString(plan.shapes);
    return stored::CreatePlan(out_, shapes, write(plan.guard), plan.first_step, plan.end_step,
                              plan.first_buffer, plan.end_buffer);
  }

  Offset<stored::Offload> write(const Offload& offload) {
    const auto library = out_.CreateSharedString(offload.library);
    const uint32_t blob = write(offload.bytes);
    const auto inputs = write_all<Offset<stored::Port>>(offload.inputs);
    const auto outputs = write_all<Offset<stored::Port>>(offload.outputs);
    const auto names = out_.CreateVectorOfStrings(offload.size_names);
    const auto min = out_.CreateVector(offload.min);
    const auto opt = out_.CreateVector(offload.opt);
    return stored::CreateOffload(out_, library, blob, inputs, outputs, names, min, opt,
                                 out_.CreateVector(offload.max));
  }

  Offset<stored::DecoderEntry> write(const Entry& entry) {
    const auto inputs = write_all<Offset<stored::Port>>(entry.inputs);
    const auto outputs = write_all<Offset<stored::Port>>(entry.outputs);
    return stored::CreateDecoderEntry(out_, inputs, outputs,
                                      write_all<Offset<stored::Plan>>(entry.plans));
  }

  Offset<stored::Decoder> write(const Decoder& decoder) {
    const auto pasts = out_.CreateVectorOfStrings(decoder.pasts);
    const auto presents = out_.CreateVectorOfStrings(decoder.presents);
    const auto entries = write_all<Offset<stored::DecoderEntry>>(decoder.entries);
    return stored::CreateDecoder(out_, pasts, presents, entries,
                                 out_.CreateString(decoder.refusal));
  }

  Offset<stored::Buffer> write(const Buffer& buffer) {
    const uint32_t bytes = write(buffer.bytes);
    const auto texture = buffer.texture ? write(*buffer.texture) : Offset<stored::Texture>();
    return stored::CreateBuffer(out_, bytes, out_.CreateVector(buffer.below), texture);
  }

  Offset<stored::Texture> write(const Texture& texture) {
    return stored::CreateTexture(out_, texture.texel_bytes, write_all(texture.size));
  }

  Offset<stored::ConstantTexture> write(const std::pair<const int, Texture>& entry) {
    return stored::CreateConstantTexture(out_, entry.first, write(entry.second));
  }

  Offset<stored::Address> write(const Address& address) {
    return stored::CreateAddress(out_, static_cast<uint8_t>(address.space), address.index,
                                 write(address.offset));
  }

  Offset<stored::TensorMap> write(const TensorMap& map) {
    const auto shape = write_all(map.shape);
    const auto strides = write_all(map.strides);
    return stored::CreateTensorMap(out_, map.address, map.element_bytes, shape, strides,
                                   out_.CreateVector(map.box), map.swizzle);
  }

  Offset<stored::Step> write_step(const Check& check) {
    const auto origin = out_.CreateSharedString(check.origin);
    const auto message = out_.CreateSharedString(check.message);
    const uint32_t condition = write(check.condition);
    const auto action =
        stored::CreateCheck(out_, origin, condition, message, write_all(check.values));
    return stored::CreateStep(out_, stored::Action::Check, action.Union());
  }

  Offset<stored::Step> write_step(const Launch& launch) {
    const auto origin = out_.CreateSharedString(launch.origin);
    const auto grid = write_all(launch.grid);
    const uint32_t shared_bytes = write(launch.shared_bytes);
    const auto addresses = write_all<Offset<stored::Address>>(launch.addresses);
    const auto sizes = write_all(launch.sizes);
    const uint32_t flops = write(launch.work.flops);
    const uint32_t bytes = write(launch.work.bytes);
    const auto maps = write_all<Offset<stored::TensorMap>>(launch.tensor_maps);
    const auto action =
        stored::CreateLaunch(out_, origin, launch.kernel, grid, launch.threads, launch.cluster,
                             shared_bytes, addresses, sizes, launch.waits, flops, bytes,
                             launch.work.factor_bits, maps, launch.offload, launch.replaces);
    return stored::CreateStep(out_, stored::Action::Launch, action.Union());
  }

  Offset<stored::Step> write(const Step& step) {
    return std::visit([this](const auto& action) { return write_step(action); }, step);
  }

  FlatBufferBuilder& out_;
  Blobs& blobs_;
  std::vector<Offset<stored::Atom>> atoms_;
  std::vector<Offset<stored::Dim>> dims_;
  std::unordered_map<Dim, uint32_t> atom_numbers_;
  std::unordered_map<Dim, uint32_t> dim_numbers_;
};

void write_index(FlatBufferBuilder& out, std::span<const Program> programs, Blobs& blobs) {
  std::vector<Offset<stored::Program>> written;
  std::vector<std::string> features;
  for (const Program& program : programs) {
    verify(program);
    written.push_back(ProgramWriter(out, blobs).write(program));
    const auto need = [&](const std::string& feature) {
      if (std::ranges::count(features, feature) == 0) features.push_back(feature);
    };
    need(std::string(to_string(program.device)));
    if (!program.offloads.empty()) need("offload");
  }
  const auto stored_features = out.CreateVectorOfStrings(features);
  const auto stored_blobs = out.CreateVectorOfStructs(blobs.index);
  out.Finish(stored::CreateFile(out, stored_features, stored_blobs, out.CreateVector(written)));
}

// Gives `write` the pieces of the file.
template <class Write>
void lay_out(std::span<const Program> programs, const Write& write) {
  FlatBufferBuilder out;
  Blobs blobs;
  write_index(out, programs, blobs);
  const std::string_view index(reinterpret_cast<const char*>(out.GetBufferPointer()),
                               out.GetSize());

  FileHeader header{.index_bytes = index.size(), .index_checksum = checksum(index)};
  header.file_bytes = header.first_blob() + blobs.total_bytes;
  header.header_checksum = checksum(header.checked_bytes());

  std::vector pieces = {header.bytes(), index, padding_after(sizeof(header) + index.size())};
  for (const std::string_view blob : blobs.contents) {
    pieces.push_back(blob);
    pieces.push_back(padding_after(blob.size()));
  }
  write(pieces);
}

}  // namespace

void save_programs(std::span<const Program> programs, const std::string& path) {
  lay_out(programs, [&](std::span<const std::string_view> pieces) { write_file(path, pieces); });
}

std::string bytes_of_programs(std::span<const Program> programs) {
  std::string bytes;
  lay_out(programs, [&](std::span<const std::string_view> pieces) {
    for (const std::string_view piece : pieces) bytes += piece;
  });
  return bytes;
}

}  // namespace lissom::runtime
