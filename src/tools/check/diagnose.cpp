#include "tools/check/diagnose.h"

#include <algorithm>
#include <limits>
#include <set>

#include "graph/ops/sources.h"
#include "graph/origin.h"
#include "passes/fuse/kinds.h"
#include "tools/check/numbers.h"
#include "tools/check/trace.h"

namespace lissom::tools {
namespace {

using Cause = CheckReport::Cause;
using graph::Value;

constexpr double kLargestHalf = 65504;
constexpr double kTinyHalf = 0x1p-17;  // Below this an f16 has fewer than 8 bits.
// An error is put down to rounding if shaking the operands gives at least this part of it. And a
// node is ill-conditioned if its operands' errors are at most this part of its own.
constexpr double kComparable = 0.1;
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

// What rounding does to a value: one step of a half type, or what a long sum in f32 loses.
double rounding_of(DType dtype) {
  if (dtype == DType::BF16) return 0x1p-7;
  return dtype == DType::F16 ? 0x1p-10 : 0x1p-18;
}

struct Finding {
  double amount = 0;
  int64_t time = kNever;  // When it was first too much.

  bool is_bad() const { return time != kNever; }
  void add(const Finding& other) {
    amount = std::max(amount, other.amount);
    time = std::min(time, other.time);
  }
};
using Findings = std::map<Tag, Finding>;

Finding finding_for(const Findings& findings, Tag tag) {
  const auto found = findings.find(tag);
  return found == findings.end() ? Finding() : found->second;
}

class Diagnosis {
 public:
  Diagnosis(const graph::Module& module, const Subject& subject, const NamedValues& inputs,
            DType coarsest, CheckReport& report)
      : options_(subject.options),
        report_(report),
        rounding_(rounding_of(coarsest)),
        lineage_(module.main),
        tracer_(lineage_, subject, inputs),
        plain_(tracer_.unoptimised()) {
    measure(inputs);
  }

  void complete_report() {
    list_overflows();
    for (size_t i = 0; i < report_.outputs.size(); ++i) {
      const Tag output = tag_of(lineage_.function().outputs[i].value);
      if (!report_.outputs[i].passed) failed_.push_back(output);
      if (const auto first = first_cause({output}, infinities_)) {
        report_.warnings.push_back(str("the infinities of output \"{}\" start at {}",
                                       report_.outputs[i].name, lineage_.origin(*first)));
      }
    }
    if (!failed_.empty()) report_.cause = find_cause();
  }

 private:
  void measure(const NamedValues& inputs) {
    for (const Value input : lineage_.function().inputs) {
      const auto given = inputs.find(input.made_by<graph::Input>()->label);
      if (given != inputs.end()) peaks_[tag_of(input)] = extent_of(given->second).peak;
    }
    for (const auto& [tag, samples] : plain_.samples) {
      Extent extent;
      for (const Sample& sample : samples) {
        extent.add(sample.value);
        nans_[tag].add({.time = extent.has_nan ? sample.time : kNever});
        infinities_[tag].add({.time = extent.has_infinity ? sample.time : kNever});
      }
      peaks_[tag] = extent.peak;
    }
  }

  double peak_of(Value value) const {
    Extent extent;
    lineage_.walk_back({tag_of(value)}, [&](Tag tag) {
      if (const auto* constant = lineage_.node(tag).op.as<graph::Constant>())
        extent.add(constant->value);
      const auto known = peaks_.find(tag);
      if (known != peaks_.end()) extent.peak = std::max(extent.peak, known->second);
      return known == peaks_.end();
    });
    return extent.peak;
  }

  bool rounds_its_factors(const graph::Node& node) const {
    const auto is_pinned = [&](std::string_view name) {
      return std::ranges::count(options_.keep_fp32, name) > 0;
    };
    return options_.precision == DType::F16 && passes::fusion::multiplies_matrices(node) &&
           node.results[0].dtype == DType::F32 &&
           std::ranges::none_of(graph::node_names(node.origin), is_pinned);
  }

  // From the unoptimised run, in which one overflow does not hide the next.
  void list_overflows() {
    std::set<std::string> listed;
    const auto note = [&](Tag tag, double peak, const std::vector<Tag>& owners) {
      if (peak == 0 || (peak >= kTinyHalf && peak <= kLargestHalf)) return;
      out_of_range_.emplace(tag, peak);
      for (const Tag owner : owners) {
        if (!listed.insert(lineage_.origin(owner)).second) continue;
        report_.overflows.push_back({lineage_.name(owner), lineage_.origin(owner), peak});
      }
    };
    for (Tag tag = 0; tag < lineage_.count(); ++tag) {
      const graph::Node& node = lineage_.node(tag);
      if (rounds_its_factors(node)) {
        for (const Value factor : node.operands) note(tag, peak_of(factor), {tag});
      }
      const auto stored = tracer_.storage().find(tag);
      if (stored != tracer_.storage().end() && stored->second.dtype == DType::F16 &&
          peaks_.contains(tag)) {
        note(tag, peaks_.at(tag), stored->second.owners);
      }
    }
  }

  // An output may have failed by a smaller one of its own.
  double tolerance() const {
    double least = report_.tolerance;
    for (const CheckReport::Output& output : report_.outputs) {
      if (!output.passed && output.tolerance > 0) least = std::min(least, output.tolerance);
    }
    return least;
  }

  // With the times of `expected`.
  Findings compare(const Trace& actual, const Trace& expected) const {
    Findings findings;
    for (const auto& [tag, samples] : expected.samples) {
      const auto others = actual.samples.find(tag);
      if (others == actual.samples.end()) continue;
      for (size_t turn = 0; turn < std::min(samples.size(), others->second.size()); ++turn) {
        const auto& [value, time] = samples[turn];
        const double error = distance(others->second[turn].value, value);
        const double limit = is_float(value.dtype()) ? tolerance() : 0;
        findings[tag].add({error, error > limit ? time : kNever});
      }
    }
    return findings;
  }

  // The earliest of the bad values that lead to these through bad values alone. Others do no harm.
  std::optional<Tag> first_cause(const std::vector<Tag>& from, const Findings& findings) const {
    std::optional<Tag> first;
    lineage_.walk_back(from, [&](Tag tag) {
      const auto found = findings.find(tag);
      if (found == findings.end()) return true;
      if (found->second.time < (first ? findings.at(*first).time : kNever)) first = tag;
      return found->second.is_bad();
    });
    return first;
  }

  // The nodes that its kernel computes on the way to a stored value, in order.
  std::vector<Tag> fused_with(Tag stored) const {
    std::vector<Tag> group;
    lineage_.walk_back({stored}, [&](Tag tag) {
      const bool is_operand =
          tracer_.storage().contains(tag) ||
          passes::fusion::kind_of(lineage_.node(tag)) == passes::fusion::Kind::Memory;
      if (is_operand && tag != stored) return false;
      group.push_back(tag);
      return true;
    });
    std::ranges::sort(group);
    return group;
  }

  Cause blame(std::string kind, Tag tag, std::string_view what) const {
    return {std::move(kind), lineage_.name(tag), str("{} {}", lineage_.origin(tag), what)};
  }

  Cause blame_kernel(Tag stored, double error) const {
    Cause cause =
        blame("wrong", stored,
              str("is wrong: its result is off by {:.2g} from that of an unoptimised run on "
                  "the same operands, which rounding does not explain. This is a bug in Lissom",
                  error));
    for (const Tag tag : fused_with(stored)) {
      std::string name = lineage_.name(tag);
      if (std::ranges::count(cause.fused, name) == 0) cause.fused.push_back(std::move(name));
    }
    return cause;
  }

  std::optional<Cause> blame_range(const std::vector<Tag>& group) const {
    for (const Tag tag : group) {
      const auto found = out_of_range_.find(tag);
      if (found == out_of_range_.end()) continue;
      const std::string kind = found->second > kLargestHalf ? "overflow" : "underflow";
      return blame(kind, tag, str("{}s fp16: its values reach {:.3g}", kind, found->second));
    }
    return std::nullopt;
  }

  Cause blame_nan(Tag tag) const {
    std::string what = "gives the first NaN, as it does in an unoptimised run";
    if (const auto infinite = first_cause(lineage_.sources(tag), infinities_)) {
      what += ", from infinities that start at " + lineage_.origin(*infinite);
    }
    return blame("nan", tag, what);
  }

  Cause blame_rounding(Tag tag, const Findings& errors) const {
    double before = 0;
    lineage_.walk_back(lineage_.sources(tag), [&](Tag source) {
      before = std::max(before, finding_for(errors, source).amount);
      return !errors.contains(source);
    });
    const double after = errors.at(tag).amount;
    const bool is_exact = !is_float(lineage_.node(tag).results[0].dtype);
    if (is_exact || std::max(before, rounding_) <= kComparable * after) {
      return blame("ill-conditioned", tag,
                   str("is ill-conditioned, not wrong: it turns rounding errors of {:.2g} in its "
                       "operands into {:.2g}",
                       before > 0 ? before : rounding_, after));
    }
    return blame(
        "rounding", tag,
        str("is where rounding errors first add up to more than the tolerance, from {:.2g} "
            "to {:.2g}; no kernel is wrong",
            before, after));
  }

  // A kernel that differs from the unoptimised run on its own operands, for no good reason. Where
  // there is a reason, `errors` gets how sensitive the kernel's nodes are.
  std::optional<Cause> find_bad_kernel(const Trace& local, Findings& errors) const {
    std::map<int64_t, std::pair<Tag, double>> suspects;
    for (const auto& [tag, finding] : compare(tracer_.optimised(), local)) {
      if (finding.is_bad()) suspects[finding.time] = {tag, finding.amount};
    }
    if (suspects.empty()) return std::nullopt;
    const Findings sensitivity = compare(tracer_.on_the_same_operands(rounding_), local);
    for (const auto& [time, suspect] : suspects) {
      const auto [stored, error] = suspect;
      const std::vector<Tag> group = fused_with(stored);
      if (auto cause = blame_range(group)) return cause;
      if (is_float(lineage_.node(stored).results[0].dtype) && kComparable * error <= rounding_)
        continue;
      const bool is_sensitive = finding_for(sensitivity, stored).amount >= kComparable * error;
      if (!is_sensitive && !has_odd_operands(stored)) return blame_kernel(stored, error);
      for (const Tag tag : group) {
        if (sensitivity.contains(tag)) errors[tag].add(sensitivity.at(tag));
      }
    }
    return std::nullopt;
  }

  // Kernels need not spread a NaN exactly as the unoptimised run does.
  bool has_odd_operands(Tag stored) const {
    bool found = false;
    lineage_.walk_back(lineage_.sources(stored), [&](Tag tag) {
      if (!tracer_.storage().contains(tag)) return true;
      found |= finding_for(nans_, tag).is_bad();
      return false;
    });
    return found;
  }

  Cause find_cause() const {
    const Trace local = tracer_.on_the_same_operands();
    Findings errors = compare(local, plain_);
    for (const auto& [tag, finding] : compare(tracer_.optimised(), plain_))
      errors[tag].add(finding);
    if (auto cause = find_bad_kernel(local, errors)) return *std::move(cause);
    if (const auto tag = first_cause(failed_, nans_)) return blame_nan(*tag);
    for (size_t i = 0; i < plain_.outputs.size(); ++i) {
      // Then it comes from the host or from an input, which are not watched.
      if (extent_of(plain_.outputs[i]).has_nan)
        return blame_nan(tag_of(lineage_.function().outputs[i].value));
    }
    if (const auto tag = first_cause(failed_, errors)) return blame_rounding(*tag, errors);
    if (!report_.has_saved_outputs) {
      return blame(
          "unexplained", failed_[0],
          "gives the first bad output, but no kernel is off while its results are watched");
    }
    const Findings sensitivity = compare(tracer_.shaken_throughout(rounding_), plain_);
    if (const auto tag = first_cause(failed_, sensitivity); tag && explains_outputs(sensitivity)) {
      return blame_rounding(*tag, sensitivity);
    }
    return blame(
        "saved-outputs", failed_[0],
        "gives the first output that differs from the saved one. An unoptimised run agrees "
        "with the compiled model, so see that the outputs are of this model and these inputs");
  }

  bool explains_outputs(const Findings& sensitivity) const {
    double most = 0;
    lineage_.walk_back(failed_, [&](Tag tag) {
      most = std::max(most, finding_for(sensitivity, tag).amount);
      return !sensitivity.contains(tag);
    });
    return std::ranges::all_of(report_.outputs, [&](const CheckReport::Output& output) {
      return output.passed || most >= kComparable * output.error;
    });
  }

  const driver::Options& options_;
  CheckReport& report_;
  const double rounding_;
  const Lineage lineage_;
  const Tracer tracer_;
  const Trace plain_;

  // Of the unoptimised run.
  std::map<Tag, double> peaks_;
  std::map<Tag, double> out_of_range_;
  Findings nans_;
  Findings infinities_;

  std::vector<Tag> failed_;
};

}  // namespace

void diagnose(const graph::Module& module, const Subject& subject, const NamedValues& inputs,
              DType coarsest, CheckReport& report) {
  Diagnosis(module, subject, inputs, coarsest, report).complete_report();
}

}  // namespace lissom::tools
