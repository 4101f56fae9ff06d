// RNN, GRU and LSTM: one product for all the inputs, and then a loop over time.
#include <algorithm>
#include <cctype>

#include "graph/ops/assemble.h"
#include "onnx/operators.h"
#include "onnx/ops/activations.h"
#include "onnx/ops/indexing.h"
#include "onnx/ops/layer_parts.h"
#include "onnx/ops/quantized.h"

namespace lissom::onnx {
namespace {

using kernel::Reducer;
using Activation = std::function<Formula(Formula)>;
using Names = std::vector<std::string>;

// clang-format off
enum Inputs {
  kX, kW, kR, kBias, kLengths, kInitialState, kPeepholes = 7, kWScale, kRScale = 10,
};
// clang-format on

// The values of an attribute, which the activations that need one take in turn.
class Parameters {
 public:
  Parameters(Context& cx, std::string_view attribute)
      : values_(cx.get<std::vector<double>>(attribute, std::vector<double>())) {}
  double next(double otherwise) { return taken_ < values_.size() ? values_[taken_++] : otherwise; }

 private:
  std::vector<double> values_;
  size_t taken_ = 0;
};

Activation activation_named(std::string name, Parameters& alphas, Parameters& betas) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (name == "sigmoid") return [](Formula x) { return x(Fn::Sigmoid); };
  if (name == "tanh") return [](Formula x) { return x(Fn::Tanh); };
  if (name == "relu") return [](Formula x) { return x(Fn::Max, 0); };
  if (name == "softsign") return softsign;
  if (name == "softplus") return softplus;
  if (name == "elu") return [a = alphas.next(1)](Formula x) { return elu(x, a); };
  if (name == "leakyrelu") return [a = alphas.next(0.01)](Formula x) { return leaky_relu(x, a); };
  if (name == "thresholdedrelu")
    return [a = alphas.next(1)](Formula x) { return x.where(x > a, 0); };
  if (name == "affine") {
    return [a = alphas.next(1), b = betas.next(0)](Formula x) { return x * a + b; };
  }
  if (name == "scaledtanh") {
    return [a = alphas.next(1), b = betas.next(1)](Formula x) { return (x * b)(Fn::Tanh)*a; };
  }
  if (name == "hardsigmoid") {
    return [a = alphas.next(0.2), b = betas.next(0.5)](Formula x) { return hard_sigmoid(x, a, b); };
  }
  fail("there is no activation \"{}\"", name);
}

// A matrix that multiplies rows from the right.
struct Weights {
  Formula matrix;
  Value scale;  // If there is one, the matrix holds whole numbers and rows are quantised too.

  Formula times(Context& cx, Formula rows) const {
    if (!scale) return cx(matmul(cx.build, rows, matrix));
    const auto [q, by] = quantize_dynamically(cx, rows);
    const Formula levels = centered(cx, q, by.zero).to(DType::F32);
    return cx(matmul(cx.build, levels, matrix)) * (cx(by.scale) * scale);
  }
};

// One direction of a layer. Its values are widened, and its gates lie side by side.
struct Direction {
  Context& cx;
  int64_t index;
  Dim hidden;
  Weights recurrent;
  Formula recurrent_bias;
  std::span<const Activation> activations;

  Formula gate(Value all, int64_t which) const { return columns(cx, all, which, hidden); }
  Formula activate(int which, Formula x) const {
    if (!cx.has("clip")) return activations[which](x);
    const double bound = cx.real("clip", 0);
    return activations[which](x.clamp(-bound, bound));
  }
};

// The hidden state comes first. `x` is the product of a step's inputs and W, with the input bias.
using State = std::vector<Value>;
using Step = std::function<State(Formula x, const State& state)>;

// A cell makes what does not change with time before it gives its step.
struct Cell {
  int64_t gates;
  int states;
  Names activations;
  Step (*prepare)(const Direction& direction);
  bool is_quantized = false;
};

Step rnn_step(const Direction& d) {
  return [&d](Formula x, const State& state) -> State {
    return {d.activate(0, d.recurrent.times(d.cx, d.cx(state[0])) + d.recurrent_bias + x)};
  };
}

Step gru_step(const Direction& d) {
  Context& cx = d.cx;
  const bool resets_last = cx.flag("linear_before_reset");
  const auto first_gates = [&](Value all) {
    return resets_last ? cx(all) : columns(cx, all, 0, 2 * d.hidden);
  };
  return [&d, &cx, resets_last, first = first_gates(d.recurrent.matrix),
          first_bias = first_gates(d.recurrent_bias), last = d.gate(d.recurrent.matrix, 2),
          last_bias = d.gate(d.recurrent_bias, 2)](Formula x, const State& state) -> State {
    const Formula h = cx(state[0]);
    const Formula own = cx(matmul(cx.build, h, first)) + first_bias;
    const Formula update = d.activate(0, d.gate(x, 0) + d.gate(own, 0));
    const Formula reset = d.activate(0, d.gate(x, 1) + d.gate(own, 1));
    const Formula kept =
        resets_last ? reset * d.gate(own, 2) : cx(matmul(cx.build, reset * h, last)) + last_bias;
    return {(h.like(1) - update) * d.activate(1, d.gate(x, 2) + kept) + update * h};
  };
}

Step lstm_step(const Direction& d) {
  Context& cx = d.cx;
  Value peepholes;
  if (cx.has_input(kPeepholes)) {
    const Formula all = input_of_shape(cx, kPeepholes, {cx.input(kW).shape()[0], 3 * d.hidden});
    peepholes = item(cx, all.widened(), 0, d.index);
  }
  return [&d, &cx, peepholes](Formula x, const State& state) -> State {
    const Formula sums = d.recurrent.times(cx, cx(state[0])) + d.recurrent_bias + x;
    const auto gate = [&](int which, Value cell) {
      const Formula sum = d.gate(sums, which);
      return d.activate(0, peepholes ? sum + d.gate(peepholes, which) * cell : sum);
    };
    const Formula input = gate(0, state[1]);
    const Formula forget = cx.flag("input_forget") ? input.like(1) - input : gate(2, state[1]);
    const Formula cell = forget * state[1] + input * d.activate(1, d.gate(sums, 3));
    // As in ONNX Runtime, the clip spares the cell itself.
    return {gate(1, cell) * d.activations[2](cell), cell};
  };
}

class Layer {
 public:
  Layer(Context& cx, const Cell& cell)
      : cx_(cx),
        cell_(cell),
        direction_(cx.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        batch_axis_(cx.flag("layout") ? 0 : 1),
        x_(cx(move_axis(cx.build, input_of_rank(cx, kX, 3), batch_axis_, 1)).widened()),
        steps_(x_.shape()[0]),
        batch_(x_.shape()[1]),
        hidden_(cx.has("hidden_size")
                    ? positive(cx, "hidden_size")
                    : input_of_rank(cx, kR, 3).shape()[cell.is_quantized ? 1 : 2]) {
    if (!is_float(x_.dtype())) fail("expected floats, got {}", x_.type());
    if (cx.has_input(kLengths)) {
      lengths_ = unsqueezed(cx, at_most(cx, input_of_shape(cx, kLengths, {batch_}), steps_), 1);
    }
    read_activations();
  }

  Results import() const {
    std::vector<std::vector<Value>> parts(1 + cell_.states);
    for (int64_t index = 0; index < directions_; ++index) {
      const std::vector<Value> made = run(index);
      for (size_t i = 0; i < made.size(); ++i) {
        parts[i].push_back(unsqueezed(cx_, made[i], made[i].rank() - 2));
      }
    }
    std::vector<Value> results;
    for (const std::vector<Value>& part : parts) {
      const int axis = part[0].rank() - 3;
      Value joined = part.size() == 1 ? part[0] : cx_(graph::Concat{axis}, part);
      if (batch_axis_ == 0) joined = move_axis(cx_.build, joined, axis + 1, 0);
      results.push_back(cx_(joined).to(cx_.input(kX).dtype()));
    }
    return results;
  }

 private:
  void read_activations() {
    const size_t needed = directions_ * cell_.activations.size();
    Names usual = cell_.activations;
    usual.insert(usual.end(), cell_.activations.begin(), cell_.activations.end());
    const auto names = cx_.get<Names>("activations", usual);
    if (names.size() != needed && names.size() != usual.size()) {
      fail("expected {} activations, got {}", needed, names.size());
    }
    Parameters alphas(cx_, "activation_alpha");
    Parameters betas(cx_, "activation_beta");
    for (const std::string& name : names) {
      activations_.push_back(activation_named(name, alphas, betas));
    }
  }

  Weights weights(int input, int scale_input, const Dim& depth, int64_t index) const {
    const Dim width = cell_.gates * hidden_;
    const auto own = [&](int which, const Shape& shape) {
      return item(cx_, input_of_shape(cx_, which, shape), 0, index).to(x_.dtype());
    };
    if (!cell_.is_quantized) return {transposed(cx_, own(input, {directions_, width, depth}))};
    const Shape parameters =
        cx_.input(scale_input).rank() == 1 ? Shape{directions_} : Shape{directions_, width};
    return {own(input, {directions_, depth, width}) - own(scale_input + 1, parameters),
            own(scale_input, parameters)};
  }

  State initial_state(int64_t index) const {
    Shape shape = {directions_, hidden_};
    shape.insert(shape.begin() + batch_axis_, batch_);
    State state;
    for (int input = kInitialState; input < kInitialState + cell_.states; ++input) {
      state.push_back(
          cx_.has_input(input)
              ? item(cx_, input_of_shape(cx_, input, shape), 1 - batch_axis_, index).widened()
              : filled(cx_, x_.dtype(), {batch_, hidden_}));
    }
    return state;
  }

  // Turns each sequence of x[time, batch, ...] around, and leaves its padding where it is.
  Formula reversed(Value x) const {
    if (!lengths_) return cx_(graph::slice(cx_.build, x, 0, steps_ - 1, steps_, -1));
    const Formula time = positions(cx_, steps_, 0, 2);
    const Formula lengths = transposed(cx_, lengths_);
    const Formula source = (lengths - time - 1).where(time < lengths, time);
    return cx_(graph::Gather{0}, {x, source, own_index(cx_, source.shape(), 1)});
  }

  // ONNX Runtime takes the range of the inputs only up to the end of the longest sequence.
  Formula inputs() const {
    if (!cell_.is_quantized || !lengths_) return x_;
    const Value longest = reduce(cx_.build, Reducer::Max, lengths_, {0});
    return x_.where(positions(cx_, steps_, 0, 3) < longest, 0);
  }

  // A sequence that has ended keeps its state, and gives zeros.
  graph::Iteration iterate(const Step& step, Formula x, const Dim& time, const State& state) const {
    if (!lengths_) {
      const State next = step(x, state);
      return {next, {next[0]}};
    }
    const Formula is_running = cx_(lengths_) > time;
    // ONNX Runtime quantises the last step's outputs, so those zeros and not the kept state.
    State next = state;
    if (cell_.is_quantized) next[0] = cx_(state[0]).where(cx_(lengths_) > time - 1, 0);
    next = step(x, next);
    const Value output = cx_(next[0]).where(is_running, 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = cx_(next[i]).where(is_running, state[i]);
    return {next, {output}};
  }

  // Gives the hidden state at all times, and then the last state.
  std::vector<Value> run(int64_t index) const {
    const Dim width = cell_.gates * hidden_;
    const Formula biases =
        cx_.has_input(kBias)
            ? item(cx_, input_of_shape(cx_, kBias, {directions_, 2 * width}), 0, index).widened()
            : filled(cx_, x_.dtype(), {2 * width});
    const size_t count = cell_.activations.size();
    const Direction direction = {cx_,
                                 index,
                                 hidden_,
                                 weights(kR, kRScale, hidden_, index),
                                 columns(cx_, biases, 1, width),
                                 std::span(activations_).subspan(index * count, count)};
    const Step step = cell_.prepare(direction);
    const bool is_reversed = index == 1 || direction_ == "reverse";
    const Formula projected = weights(kW, kWScale, x_.shape()[2], index)
                                  .times(cx_, is_reversed ? reversed(inputs()) : inputs()) +
                              columns(cx_, biases, 0, width);

    std::vector<Value> made =
        recur(cx_, steps_, initial_state(index), [&](const Dim& time, const State& state) {
          return iterate(step, at_step(cx_, projected, 0, time), time, state);
        });
    std::ranges::rotate(made, made.end() - 1);
    if (is_reversed) made[0] = reversed(made[0]);
    // As in ONNX Runtime, an empty sequence ends in zeros and not in its initial state.
    const Formula has_steps = cx_(lengths_ ? lengths_ : size_scalar(cx_.build, steps_)) > 0;
    for (size_t i = 1; i < made.size(); ++i) made[i] = cx_(made[i]).where(has_steps, 0);
    return made;
  }

  Context& cx_;
  const Cell& cell_;
  std::string direction_;
  int64_t directions_;
  int64_t batch_axis_;
  Formula x_;  // [time, batch, inputs]
  Dim steps_;
  Dim batch_;
  Dim hidden_;
  Value lengths_;  // [batch, 1], or null.
  std::vector<Activation> activations_;
};

Results rnn(Context& cx) { return Layer(cx, {1, 1, {"Tanh"}, rnn_step}).import(); }

Results gru(Context& cx) { return Layer(cx, {3, 1, {"Sigmoid", "Tanh"}, gru_step}).import(); }

template <bool kIsQuantized>
Results lstm(Context& cx) {
  return Layer(cx, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step, kIsQuantized}).import();
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  return {
      {"GRU", gru},
      {"LSTM", lstm<false>},
      {"RNN", rnn},
      {"com.microsoft.DynamicQuantizeLSTM", lstm<true>},
  };
}

}  // namespace lissom::onnx
