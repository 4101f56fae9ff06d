// Einsum, as diagonals, sums and matmuls.
#include <algorithm>
#include <cctype>

#include "base/words.h"
#include "graph/ops/assemble.h"
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

// A letter, or for an axis of the ellipsis its place from the end, which is negative.
using Labels = Integers;

constexpr std::string_view kEllipsis = "...";

struct Factor {
  Value value;
  Labels labels;
};

bool contains(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

Labels common(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int64_t label) { return !contains(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int64_t label) { return contains(others, label); });
  return labels;
}

Labels joined(Labels labels, const Labels& more) {
  labels.insert(labels.end(), more.begin(), more.end());
  return labels;
}

// `unnamed` is the number of axes that an ellipsis stands for.
Labels parse_term(std::string_view term, int64_t unnamed) {
  Labels labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      labels = joined(labels, axes_between(-unnamed, 0));
      i += kEllipsis.size() - 1;
    } else if (std::isalpha(static_cast<unsigned char>(term[i])) != 0) {
      labels.push_back(term[i]);
    } else {
      fail("the term \"{}\" may have only letters and one ellipsis", term);
    }
  }
  return labels;
}

std::vector<Factor> parse_factors(Context& cx, std::string_view equation) {
  const std::vector<std::string_view> terms = split(equation, ",");
  if (std::ssize(terms) != cx.input_count()) {
    fail("the equation has {} for {}", counted(terms.size(), "term"),
         counted(cx.input_count(), "input"));
  }
  std::vector<Factor> factors;
  for (int i = 0; i < cx.input_count(); ++i) {
    const std::string_view term = terms[i];
    const Value x = cx.input(i);
    factors.push_back({x, parse_term(term, x.rank() - std::ssize(parse_term(term, 0)))});
    if (std::ssize(factors.back().labels) != x.rank()) {
      fail("the term \"{}\" does not suit {}", term, x.type());
    }
  }
  return factors;
}

// `all` has the labels of the factors, each as often as it appears.
Labels parse_output(const std::optional<std::string>& term, Labels all) {
  std::ranges::sort(all);
  const int64_t unnamed = all.empty() ? 0 : std::max<int64_t>(-all[0], 0);
  Labels output = parse_term(term.value_or("..."), unnamed);
  for (const int64_t label : all) {
    if (!term && label > 0 && std::ranges::count(all, label) == 1) output.push_back(label);
  }
  for (const int64_t label : output) {
    if (!contains(all, label) || std::ranges::count(output, label) > 1) {
      fail("the output's {} must be there once, and in an input",
           std::string(1, static_cast<char>(label)));
    }
  }
  return output;
}

class Contraction {
 public:
  Contraction(Context& cx, std::vector<Factor> factors) : cx_(cx), factors_(std::move(factors)) {
    for (Factor& factor : factors_) {
      take_diagonals(factor);
      for (size_t axis = 0; axis < factor.labels.size(); ++axis) {
        Dim& size = sizes_.emplace(factor.labels[axis], 1).first->second;
        size = broadcast_shapes(cx.build, {size}, {factor.value.shape()[axis]})[0];
      }
    }
    for (Factor& factor : factors_) fit_sizes(factor);
  }

  Value into(const Labels& output) && {
    Factor result = take_next({});
    while (!factors_.empty()) {
      const Factor next = take_next(result.labels);
      Labels needed = output;
      for (const Factor& later : factors_) needed = joined(needed, later.labels);
      result = multiply(summed(result, joined(needed, next.labels)),
                        summed(next, joined(needed, result.labels)), needed);
    }
    return spread(summed(result, output), output);
  }

 private:
  Shape sizes_of(const Labels& labels) const {
    Shape shape;
    for (const int64_t label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  void take_diagonals(Factor& factor) const {
    Labels& labels = factor.labels;
    for (int64_t axis = std::ssize(labels) - 1; axis > 0; --axis) {
      const int64_t first = std::ranges::find(labels, labels[axis]) - labels.begin();
      if (first == axis) continue;
      const Shape sizes = {factor.value.shape()[first], factor.value.shape()[axis]};
      cx_.build.require(equal(sizes[0], sizes[1]), "sizes {} and {} have no diagonal", sizes);
      const Value index = positions(cx_, sizes[0], 0, 1);
      factor.value = cx_(graph::Gather{first},
                         {move_axis(cx_.build, factor.value, axis, first + 1), index, index});
      labels.erase(labels.begin() + axis);
    }
  }

  // An axis of size 1 is dropped rather than repeated.
  void fit_sizes(Factor& factor) const {
    Labels kept;
    Shape shape;
    for (size_t axis = 0; axis < factor.labels.size(); ++axis) {
      if (factor.value.shape()[axis] == 1) continue;
      kept.push_back(factor.labels[axis]);
      shape.push_back(factor.value.shape()[axis]);
    }
    factor = {broadcast_to(cx_.build, reshape(cx_.build, factor.value, shape), sizes_of(kept)),
              kept};
  }

  // The factor that shares the most labels, so that outer products come as late as they can.
  Factor take_next(const Labels& labels) {
    const auto best = std::ranges::max_element(
        factors_, {}, [&](const Factor& factor) { return common(factor.labels, labels).size(); });
    Factor factor = std::move(*best);
    factors_.erase(best);
    return factor;
  }

  Factor summed(const Factor& factor, const Labels& needed) const {
    Integers axes;
    for (int64_t axis = 0; axis < std::ssize(factor.labels); ++axis) {
      if (!contains(needed, factor.labels[axis])) axes.push_back(axis);
    }
    const Labels kept = common(factor.labels, needed);
    const Value sum = reduce(cx_.build, kernel::Reducer::Sum, factor.value, axes);
    return {reshape(cx_.build, sum, sizes_of(kept)), kept};
  }

  Value ordered(const Factor& factor, const Labels& order) const {
    Integers perm;
    for (const int64_t label : common(order, factor.labels)) {
      perm.push_back(std::ranges::find(factor.labels, label) - factor.labels.begin());
    }
    return transpose(cx_.build, factor.value, perm);
  }

  // With an axis for each label, of size 1 for those that the factor lacks.
  Value spread(const Factor& factor, const Labels& order) const {
    Shape shape;
    for (const int64_t label : order) {
      shape.push_back(contains(factor.labels, label) ? sizes_.at(label) : 1);
    }
    return reshape(cx_.build, ordered(factor, order), shape);
  }

  Factor multiply(const Factor& a, const Factor& b, const Labels& needed) const {
    const Labels shared = common(a.labels, b.labels);
    const Labels batch = common(shared, needed);
    const Labels inner = without(shared, needed);
    const Labels rows = without(a.labels, shared);
    const Labels columns = without(b.labels, shared);
    if (inner.empty()) {
      const Labels all = joined(a.labels, columns);
      return {cx_(spread(a, all)) * spread(b, all), all};
    }
    const auto matrices = [&](const Factor& factor, const Labels& down, const Labels& across) {
      Shape shape = sizes_of(batch);
      shape.insert(shape.end(), {product(sizes_of(down)), product(sizes_of(across))});
      return reshape(cx_.build, ordered(factor, joined(joined(batch, down), across)), shape);
    };
    const Value left = matrices(a, rows, inner);
    const Value result = cx_(matmul(cx_.build, left, matrices(b, inner, columns))).to(left.dtype());
    const Labels all = joined(joined(batch, rows), columns);
    return {reshape(cx_.build, result, sizes_of(all)), all};
  }

  Context& cx_;
  std::vector<Factor> factors_;  // Those that are still to be multiplied.
  std::map<int64_t, Dim> sizes_;
};

Results einsum(Context& cx) {
  auto equation = cx.get<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Factor> factors = parse_factors(cx, std::string_view(equation).substr(0, arrow));
  Labels all;
  for (Factor& factor : factors) {
    all = joined(all, factor.labels);
    // Partial products would be rounded, and might overflow.
    if (factors.size() > 2) factor.value = cx(factor.value).widened();
  }
  const Labels output = parse_output(
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), all);
  return cx(Contraction(cx, std::move(factors)).into(output)).to(cx.input(0).dtype());
}

}  // namespace

std::vector<Operator> einsum_operators() { return {{"Einsum", einsum}}; }

}  // namespace lissom::onnx
