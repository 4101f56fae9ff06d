// Floats are packed as the templates for many rows pack them, so that one copy serves both.
#include <algorithm>

#include "graph/ops/unpack.h"
#include "kernel/intrinsics.h"
#include "schedule/gpu/gemv/worker.h"
#include "schedule/gpu/panels.h"
#include "schedule/gpu/tensor_core/weights.h"
#include "schedule/pack.h"

namespace lissom::schedule::streaming {
namespace {

using kernel::Buffer;
using kernel::Expr;

constexpr int kCopyBytes = 16;

int scale_lines(const Codes& codes) {
  return static_cast<int>(std::max<int64_t>(kChunk / codes.block, 1));
}

// Line 4 j + q holds the j-th word of the lanes with that q, so a warp reads neighbouring lines.
Dim word_in_line(const Dim& line, int words) { return line % kQuarters * words + line / kQuarters; }

}  // namespace

int Matrix::bytes(const Gemv& gemv) {
  if (!gemv.codes) return kChunk * kBand * size_of(gemv.whole.b.type().dtype);
  const Codes& codes = *gemv.codes;
  return (codes.bits + scale_lines(codes) * (codes.zeros ? 2 : 1)) * kBand * 4;
}

Matrix::Matrix(const Worker& worker)
    : worker_(worker), is_interleaved_(!worker.gemv.codes && is_half(worker.plan.dtype)) {
  const Gemv& gemv = worker.gemv;
  for (const Gemv::Dot& dot : gemv.dots) {
    first_bands_.push_back(worker.first_band);
    if (dot.column == gemv.n.indices[0] && gemv.n.indices.size() == 1) continue;
    first_bands_.back() = gemv.column_at(dot, worker.first_band * kBand) / kBand;
  }
  if (gemv.codes) {
    add_codes(*gemv.codes);
  } else if (is_interleaved_) {
    add_halves();
  } else {
    add_floats();
  }
}

void Matrix::add_plane(const Buffer& source, int lines, int length, Plane::Locate locate) {
  const Plan& plan = worker_.plan;
  const Shape shape = {plan.slots * plan.step_chunks, plan.all_bands(), lines, length};
  planes_.push_back({source,
                     worker_.loops.allocate("weights", source->dtype, shape, kernel::Scope::Shared),
                     std::move(locate)});
}

void Matrix::add_halves() {
  const Gemv& gemv = worker_.gemv;
  const tensor_core::Problem problem = {.columns = gemv.columns(), .depth = gemv.depth()};
  const Tensor packed =
      pack_weights(worker_.loops.task(), gemv.whole, tensor_core::packing_for(problem));
  const int64_t bands = problem.panels() * kBandsInPanel;
  existing_columns_ = bands * kBand;
  add_plane(worker_.loops.add_constant("packed", packed), 1, kChunk * kBand,
            [=](const Dim& band, const Dim& chunk, const Dim& /*line*/) {
              return (chunk * bands + band) * (kChunk * kBand);
            });
}

void Matrix::add_floats() {
  const Gemv& gemv = worker_.gemv;
  const simt::Panels panels(worker_.loops.task(), gemv.whole);
  const Tensor packed = pack_weights(worker_.loops.task(), gemv.whole, panels.packing());
  existing_columns_ = panels.columns;
  add_plane(worker_.loops.add_constant("packed", packed), kChunk, kBand,
            [=](const Dim& band, const Dim& chunk, const Dim& line) {
              return panels.place(chunk * kChunk + word_in_line(line, kTerms), band * kBand);
            });
}

void Matrix::add_codes(const Codes& codes) {
  constexpr int64_t kStrip = graph::Unpack::kStrip;
  existing_columns_ = worker_.gemv.columns();
  const auto add = [&](const Buffer& array, int lines, const auto& row_of) {
    add_plane(worker_.loops.flat(array), lines, kBand,
              [=](const Dim& band, const Dim& chunk, const Dim& line) {
                const Dim first = band * kBand;
                return offset_in(array, Shape{first / kStrip, row_of(chunk, line), first % kStrip});
              });
  };
  add(codes.words, codes.bits, [bits = codes.bits](const Dim& chunk, const Dim& line) {
    return chunk * bits + word_in_line(line, bits / kQuarters);
  });
  const auto block_of = [block = codes.block](const Dim& chunk, const Dim& line) {
    return chunk * kChunk / block + line;
  };
  add(codes.scales, scale_lines(codes), block_of);
  if (codes.zeros) add(codes.zeros, scale_lines(codes), block_of);
  prepare_bases();
}

// Neighbouring threads copy what lies side by side in the source. What is not there becomes zeros.
void Matrix::copy(const Plane& plane, int dot, const Dim& step, const Dim& index) const {
  const Plan& plan = worker_.plan;
  const Gemv& gemv = worker_.gemv;
  const int vector = kCopyBytes / size_of(plane.source->dtype);
  const Shape& shape = plane.shared->shape;
  const Dim per_chunk = shape[2] * plan.bands * shape[3] / vector;
  const Shape at = delinearize(index % per_chunk, Shape{shape[2], plan.bands, shape[3] / vector});
  const Dim in_step = index / per_chunk;
  const Dim chunk = step * plan.step_chunks + in_step;
  const Dim band = first_bands_[dot] + at[1];
  const Dim element = at[2] * vector;

  Dim wanted = 1;
  if (!is_multiple(existing_columns_, Gemv::kPanel)) {
    wanted *= less(band * kBand + element, existing_columns_);
  }
  if (!is_interleaved_ && gemv.depth() % kChunk != 0) {
    wanted *= less(chunk * kChunk + word_in_line(at[0], kTerms), gemv.depth());
  }
  const Shape to = {step % plan.slots * plan.step_chunks + in_step, dot * plan.bands + at[1], at[0],
                    element};
  const Dim has_chunk = plan.chunks % plan.step_chunks == 0 ? 1 : less(chunk, plan.chunks);
  worker_.loops.when(less(in_step, plan.step_chunks) * has_chunk, [&] {
    worker_.loops.run("copy_async",
                      {address(plane.shared, to),
                       address(plane.source, {plane.locate(band, chunk, at[0]) + element}),
                       kernel::size(wanted, DType::Bool)},
                      {0});
  });
}

void Matrix::request(const Dim& step) const {
  const Plan& plan = worker_.plan;
  for (const Plane& plane : planes_) {
    const Shape& shape = plane.shared->shape;
    const Dim copies = plan.step_chunks * plan.bands * shape[2] * shape[3] *
                       size_of(plane.source->dtype) / kCopyBytes;
    worker_.loops.unrolled("round", ceil_div(copies, plan.threads()).value(),
                           [&](const Dim& round) {
                             for (int dot = 0; dot < plan.dots; ++dot) {
                               copy(plane, dot, step, round * plan.threads() + worker_.thread);
                             }
                           });
  }
}

Expr Matrix::terms(const Dim& held, int band) const {
  const Buffer& shared = planes_[0].shared;
  if (worker_.gemv.codes) return unpack(held, band);
  if (is_interleaved_) {
    const Expr row = address(shared, {held, band, 0, worker_.thread % kWarpSize * kTerms});
    return kernel::intrinsic("load_matrix", {row}, {4, 0});
  }
  std::vector<Expr> values;
  values.reserve(kTerms);
  for (int term = 0; term < kTerms; ++term) {
    values.push_back(
        load(shared, {held, band, term * kQuarters + worker_.quarter, worker_.column}));
  }
  return join_lanes(std::move(values));
}

Dim Matrix::position(const Dim& band, const Dim& column) const {
  const Dim number = worker_.first_band + band;
  if (!is_interleaved_) return number * kBand + column;
  const Dim quad = column / 2 + column % 2 * 4;
  return number / kBandsInPanel * Gemv::kPanel + quad * kBandsInPanel + number % kBandsInPanel;
}

}  // namespace lissom::schedule::streaming
