#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/parallel.h"
#include "program_generated.h"
#include "runtime/decoder.h"
#include "runtime/file_layout.h"
#include "runtime/program_file.h"

namespace lissom::runtime {
namespace {

constexpr auto kKnownFeatures =
    std::to_array<std::string_view>({"cpu", "cuda", "opencl", "offload"});

[[noreturn]] void fail_corrupt(std::string_view what) { fail("the file is corrupt: {}", what); }

template <class Enum>
Enum read_enum(uint8_t number, Enum last, std::string_view what) {
  if (number > static_cast<uint8_t>(last)) fail_corrupt(str("{} {} does not exist", what, number));
  return static_cast<Enum>(number);
}

DType read_dtype(uint8_t number) { return read_enum(number, DType::String, "element type"); }

FileHeader read_header(std::string_view file) {
  if (file.empty()) fail("the file is empty");
  const std::string_view magic(kMagic.data(), kMagic.size());
  if (!magic.starts_with(file.substr(0, magic.size()))) fail("this is not an .lsm file");
  FileHeader header;
  if (file.size() < sizeof(header)) fail("the file is truncated: it ends inside its header");
  std::memcpy(&header, file.data(), sizeof(header));
  if (checksum(header.checked_bytes()) != header.header_checksum) {
    fail_corrupt("its header does not match its checksum");
  }
  if (header.version != kFormatVersion) {
    fail("the file has format version {}, and this Lissom reads version {}", header.version,
         kFormatVersion);
  }
  if (file.size() < header.file_bytes) {
    fail("the file is truncated: it has {} of its {} bytes", file.size(), header.file_bytes);
  }
  if (file.size() > header.file_bytes) fail_corrupt("bytes follow its end");
  return header;
}

// The bytes at that place, which must be followed by zeros up to the next place.
SharedBytes read_part(const SharedBytes& file, uint64_t start, uint64_t size) {
  if (size > file.size - start) fail_corrupt("a part of it lies beyond its end");
  const auto end = static_cast<int64_t>(start + size);
  const std::string_view padding = file.text().substr(end, padded(end) - end);
  if (std::ssize(padding) != padded(end) - end ||
      padding.find_first_not_of('\0') != std::string_view::npos) {
    fail_corrupt("its padding is not zero");
  }
  return file.part(start, size);
}

const stored::File& read_index(const SharedBytes& file, const FileHeader& header) {
  const SharedBytes index = read_part(file, sizeof(header), header.index_bytes);
  if (checksum(index.text()) != header.index_checksum) {
    fail_corrupt("its index does not match its checksum");
  }
  if (index.size >= FLATBUFFERS_MAX_BUFFER_SIZE) fail_corrupt("its index is too large");
  constexpr int kDeepest = 64;
  // A table takes at least four bytes, so this bounds the work without limiting the model.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(index.data.get()), index.size,
                                 kDeepest, index.size);
  if (!stored::VerifyFileBuffer(verifier)) fail_corrupt("its index is malformed");
  const stored::File& root = *stored::GetFile(index.data.get());
  // The verifier aligns only a vector's length, which is not enough for a vector of structs.
  if (root.blobs()->size() > 0 &&
      reinterpret_cast<uintptr_t>(root.blobs()->Data()) % alignof(stored::Blob) != 0) {
    fail_corrupt("its index is malformed");
  }
  for (const flatbuffers::String* feature : *root.features()) {
    if (std::ranges::count(kKnownFeatures, feature->string_view()) == 0) {
      fail("the file needs the feature \"{}\", which only a newer Lissom has", feature->str());
    }
  }
  return root;
}

// Blobs fill the rest of the file, so no byte of it goes unchecked.
class Blobs {
 public:
  Blobs(const SharedBytes& file, const FileHeader& header, const stored::File& index) {
    uint64_t next = header.first_blob();
    for (const stored::Blob* blob : *index.blobs()) {
      if (blob->offset() != next - header.first_blob()) fail_corrupt("a blob is out of place");
      blobs_.push_back({read_part(file, next, blob->size()), blob->checksum()});
      next += padded(static_cast<int64_t>(blob->size()));
    }
    if (next != file.size) fail_corrupt("its blobs do not fill it");
  }

  SharedBytes take(uint32_t number, bool check, std::string_view what) {
    if (number >= blobs_.size()) fail_corrupt(str("{} is missing", what));
    Blob& blob = blobs_[number];
    if (check && blob.what.empty()) blob.what = what;
    return blob.bytes;
  }

  // Checks those that were taken with `check`. This is most of the time that loading takes.
  void check() const {
    constexpr size_t kBytesWorthThreads = 4 << 20;
    std::vector<const Blob*> wanted;
    size_t bytes = 0;
    for (const Blob& blob : blobs_) {
      if (blob.what.empty()) continue;
      wanted.push_back(&blob);
      bytes += blob.bytes.size;
    }
    std::ranges::stable_sort(wanted, std::greater(),
                             [](const Blob* blob) { return blob->bytes.size; });
    const auto check_one = [&](size_t i) {
      if (checksum(wanted[i]->bytes.text()) == wanted[i]->checksum) return;
      fail_corrupt(str("{} does not match its checksum", wanted[i]->what));
    };
    if (bytes >= kBytesWorthThreads) return parallel_for(wanted.size(), check_one);
    for (size_t i = 0; i < wanted.size(); ++i) check_one(i);
  }

 private:
  struct Blob {
    SharedBytes bytes;
    uint64_t checksum = 0;
    std::string what;  // Empty if it need not be checked.
  };
  std::vector<Blob> blobs_;
};

// Rebuilds Dims through their arithmetic, so that a file does not depend on the canonical form.
class Dims {
 public:
  explicit Dims(const stored::Program& program)
      : program_(program), atoms_(program.atoms()->size()) {
    for (const stored::Dim* stored : *program.dims()) {
      Dim sum = stored->constant();
      for (const stored::Term* term : *stored->terms()) {
        Dim product = term->coefficient();
        for (const uint32_t number : *term->atoms()) product *= atom(number);
        sum += product;
      }
      dims_.push_back(std::move(sum));
    }
  }

  Dim operator()(uint32_t number) const {
    if (number >= dims_.size()) fail_corrupt("a size is missing");
    return dims_[number];
  }

  Shape operator()(const flatbuffers::Vector<uint32_t>* numbers) const {
    Shape shape;
    for (const uint32_t number : *numbers) shape.push_back((*this)(number));
    return shape;
  }

 private:
  Dim atom(uint32_t number) {
    if (number >= atoms_.size()) fail_corrupt("a part of a size is missing");
    std::optional<Dim>& known = atoms_[number];
    if (!known) known = read(*program_.atoms()->Get(number));
    return *known;
  }

  Dim read(const stored::Atom& atom) const {
    const AtomKind kind = read_enum(atom.kind(), AtomKind::Equal, "integer operation");
    if (kind == AtomKind::Index || atom.least() > atom.most()) fail_corrupt("a size is malformed");
    if (kind != AtomKind::Symbol) return apply(kind, (*this)(atom.left()), (*this)(atom.right()));
    return Dim::symbol(flatbuffers::GetString(atom.name()), {atom.least(), atom.most()});
  }

  const stored::Program& program_;
  std::vector<std::optional<Dim>> atoms_;
  Shape dims_;
};

template <class Stored>
Form read_form(const Stored& stored) {
  return {.is_optional = stored.is_optional(),
          .is_sequence = stored.is_sequence(),
          .has_rank = stored.has_rank(),
          .is_any = stored.is_any()};
}

std::vector<Port> read_ports(const flatbuffers::Vector<flatbuffers::Offset<stored::Port>>& stored,
                             const Dims& dims) {
  std::vector<Port> ports;
  for (const stored::Port* port : stored) {
    ports.push_back({port->name()->str(), read_dtype(port->dtype()), dims(port->shape()),
                     read_form(*port), port->has_default()});
  }
  return ports;
}

std::vector<Plan> read_plans(const flatbuffers::Vector<flatbuffers::Offset<stored::Plan>>& stored,
                             const Dims& dims) {
  std::vector<Plan> plans;
  for (const stored::Plan* plan : stored) {
    plans.push_back({plan->shapes()->str(), dims(plan->guard()), plan->first_step(),
                     plan->end_step(), plan->first_buffer(), plan->end_buffer()});
  }
  return plans;
}

std::shared_ptr<const Decoder> read_decoder(const stored::Decoder& stored, const Dims& dims) {
  Decoder decoder{.refusal = stored.refusal()->str()};
  for (const flatbuffers::String* name : *stored.pasts()) decoder.pasts.push_back(name->str());
  for (const flatbuffers::String* name : *stored.presents())
    decoder.presents.push_back(name->str());
  for (const stored::DecoderEntry* entry : *stored.entries()) {
    decoder.entries.push_back({read_ports(*entry->inputs(), dims),
                               read_ports(*entry->outputs(), dims),
                               read_plans(*entry->plans(), dims)});
  }
  return std::make_shared<const Decoder>(std::move(decoder));
}

Instruction read_instruction(const stored::Instruction& stored, const Dims& dims) {
  Instruction instruction{.kind = read_enum(stored.kind(), Instruction::Kind::Jump, "instruction"),
                          .origin = stored.origin()->str(),
                          .operands = {stored.operands()->begin(), stored.operands()->end()},
                          .results = {stored.results()->begin(), stored.results()->end()},
                          .symbols = dims(stored.symbols()),
                          .sizes = dims(stored.sizes()),
                          .number = stored.number(),
                          .dtype = read_dtype(stored.dtype()),
                          .form = read_form(stored)};
  for (const flatbuffers::String* text : *stored.texts()) instruction.texts.push_back(text->str());
  return instruction;
}

void read_script(const stored::Program& stored, const Dims& dims, Program& program) {
  for (const stored::Stretch* stretch : *stored.stretches()) {
    program.stretches.push_back(
        {stretch->first_step(), stretch->end_step(), stretch->first_buffer(), stretch->end_buffer(),
         read_ports(*stretch->inputs(), dims), read_ports(*stretch->outputs(), dims)});
  }
  for (const stored::Instruction* instruction : *stored.script())
    program.script.push_back(read_instruction(*instruction, dims));
  program.slots = stored.slots();
}

Launch read_launch(const stored::Launch& stored, const Dims& dims) {
  Launch launch{.origin = stored.origin()->str(),
                .kernel = stored.kernel(),
                .grid = dims(stored.grid()),
                .threads = stored.threads(),
                .cluster = stored.cluster(),
                .shared_bytes = dims(stored.shared_bytes()),
                .sizes = dims(stored.sizes()),
                .waits = stored.waits(),
                .work = {dims(stored.flops()), dims(stored.bytes()), stored.factor_bits()},
                .offload = stored.offload(),
                .replaces = stored.replaces()};
  for (const stored::Address* address : *stored.addresses()) {
    launch.addresses.push_back({read_enum(address->space(), Space::Buffer, "address space"),
                                address->index(), dims(address->offset())});
  }
  for (const stored::TensorMap* map : *stored.tensor_maps()) {
    launch.tensor_maps.push_back({map->address(),
                                  map->element_bytes(),
                                  dims(map->shape()),
                                  dims(map->strides()),
                                  {map->box()->begin(), map->box()->end()},
                                  map->swizzle()});
  }
  return launch;
}

Texture read_texture(const stored::Texture& stored, const Dims& dims) {
  return {stored.texel_bytes(), dims(stored.size())};
}

// The verifier does not promise that a vector of 64-bit numbers is aligned.
std::vector<int64_t> read_numbers(const flatbuffers::Vector<int64_t>& stored) {
  std::vector<int64_t> numbers(stored.size());
  std::copy_n(stored.Data(), sizeof(int64_t) * numbers.size(),
              reinterpret_cast<uint8_t*>(numbers.data()));
  return numbers;
}

Offload read_offload(const stored::Offload& stored, const Dims& dims, Blobs& blobs) {
  const std::string library = stored.library()->str();
  Offload offload{.library = library,
                  .bytes = blobs.take(stored.blob(), true, "a region for " + library),
                  .inputs = read_ports(*stored.inputs(), dims),
                  .outputs = read_ports(*stored.outputs(), dims),
                  .min = read_numbers(*stored.min()),
                  .opt = read_numbers(*stored.opt()),
                  .max = read_numbers(*stored.max())};
  for (const flatbuffers::String* name : *stored.size_names()) {
    offload.size_names.push_back(name->str());
  }
  return offload;
}

Step read_step(const stored::Step& step, const Dims& dims) {
  if (const stored::Launch* launch = step.action_as_Launch()) return read_launch(*launch, dims);
  const stored::Check* check = step.action_as_Check();
  if (check == nullptr) fail_corrupt("a step is of no known kind");
  return Check{check->origin()->str(), dims(check->condition()), check->message()->str(),
               dims(check->values())};
}

Program read_program(const stored::Program& stored, Blobs& blobs, bool check_weights) {
  const Dims dims(stored);
  Program program{.device = read_enum(stored.device(), DeviceKind::OpenCl, "device"),
                  .target = stored.target()->str(),
                  .architecture = stored.architecture(),
                  .inputs = read_ports(*stored.inputs(), dims),
                  .outputs = read_ports(*stored.outputs(), dims)};
  for (const stored::Entry* entry : *stored.metadata()) {
    program.metadata.emplace(entry->key()->str(), entry->value()->str());
  }
  for (const uint32_t blob : *stored.constants()) {
    const std::string what = str("constant {}", program.constants.size());
    program.constants.push_back(blobs.take(blob, check_weights, what));
  }
  for (const stored::Code* code : *stored.code()) {
    const std::string name = code->name()->str();
    const std::string what = "the code of kernel " + name;
    program.code.push_back({name, blobs.take(code->blob(), true, what)});
    program.code.back().cpu_level = code->cpu_level();
    if (code->ptx() != -1) program.code.back().ptx = blobs.take(code->ptx(), true, what);
  }
  program.plans = read_plans(*stored.plans(), dims);
  if (stored.decoder() != nullptr) program.decoder = read_decoder(*stored.decoder(), dims);
  for (const stored::Buffer* buffer : *stored.buffers()) {
    program.buffers.push_back(
        {dims(buffer->bytes()), {buffer->below()->begin(), buffer->below()->end()}});
    if (buffer->texture() != nullptr)
      program.buffers.back().texture = read_texture(*buffer->texture(), dims);
  }
  for (const stored::ConstantTexture* entry : *stored.constant_textures()) {
    program.constant_textures[entry->constant()] = read_texture(*entry->texture(), dims);
  }
  for (const stored::Step* step : *stored.steps()) program.steps.push_back(read_step(*step, dims));
  for (const stored::Offload* offload : *stored.offloads()) {
    program.offloads.push_back(read_offload(*offload, dims, blobs));
  }
  read_script(stored, dims, program);
  with_context("the file is corrupt", [&] { verify(program); });
  return program;
}

}  // namespace

std::vector<Program> programs_in(const SharedBytes& file, bool check_weights) {
  const FileHeader header = read_header(file.text());
  const stored::File& index = read_index(file, header);
  Blobs blobs(file, header, index);
  std::vector<Program> programs;
  for (const stored::Program* program : *index.programs()) {
    programs.push_back(read_program(*program, blobs, check_weights));
  }
  if (programs.empty()) fail("the file holds no program");
  blobs.check();
  return programs;
}

std::vector<Program> load_programs(const std::string& path, bool check_weights) {
  const SharedBytes file = map_file(path);
  return with_context(path, [&] { return programs_in(file, check_weights); });
}

}  // namespace lissom::runtime
