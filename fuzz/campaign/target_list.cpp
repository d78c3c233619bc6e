#include <fnmatch.h>

#include <filesystem>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/fuzz/campaign/campaign.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/kernels/source/source.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

constexpr size_t kMostSubjects = 256;
constexpr int64_t kLargestFuzzedClaim = 1 << 20;

/// Fit for the name of a folder.
std::string word_of(std::string text) {
  constexpr size_t kLongest = 60;
  text.resize(std::min(text.size(), kLongest));
  for (char& c : text) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
  return text;
}

std::string stem_of(const std::string& path) { return word_of(std::filesystem::path(path).stem()); }

}  // namespace

size_t TargetList::open(TargetSpec spec) {
  const std::string name = spec.name;
  const auto is_taken = [&](const TargetSpec& other) { return other.name == spec.name; };
  for (int number = 2; std::ranges::any_of(targets, is_taken); ++number)
    spec.name = name + "-" + std::to_string(number);
  targets.push_back(std::move(spec));
  positions.emplace_back();
  return targets.size() - 1;
}

void TargetList::add(size_t target, TargetSubject subject) {
  targets[target].subjects.push_back(std::move(subject));
  positions[target].push_back(subjects_++);
}

void TargetList::add_sources(const std::vector<Source>& sources, Split split) {
  for (const Source& source : sources) {
    std::map<std::string, size_t> latest;
    const auto target_named = [&](const std::string& name, TargetKind kind) {
      if (!latest.contains(name) || targets[latest[name]].subjects.size() == kMostSubjects)
        latest[name] = open({name, kind, split});
      return latest[name];
    };
    if (source.holds_rules()) {
      source.read_rules(throw_error, [&](const Rule& rule) {
        add(target_named("rules-" + stem_of(source.name()) + "-" + word_of(rule.op->name), TargetKind::rules),
            {source.name(), rule.line, rule.text, rule.text, rule.op->name, "", 60});
      });
      continue;
    }
    source.read_claims(throw_error, [&](const Excerpt& text) {
      const std::optional<Claim> claim = load_claim(text, {split}, /*vet=*/false, throw_error);
      if (!claim) return;
      const bool is_small = footprint(*claim) <= kLargestFuzzedClaim;
      add(target_named("claims-" + stem_of(source.name()), TargetKind::claims),
          {source.name(), text.line, std::string(text.text), to_string(*claim), claim->op->name, claim->label,
           is_fixed(*claim) ? 1
           : is_small       ? 20
                            : 4,
           is_small && !is_fixed(*claim)});
    });
  }
}

void TargetList::add_kernels(const KernelRequest& request, Split split) {
  const KernelPlan plan(request, split);
  const bool is_users = !request.source.empty();
  // Each worker then finds them in the cache.
  if (!is_users) builtin_module(Backend::emulator);
  const CompiledKernel compiled =
      is_users ? compile_kernel(request.source, Backend::emulator, request.compile) : CompiledKernel{};
  size_t target = 0;
  for (const KernelPlan::Item& item : plan.items) {
    const std::string& kernel = item.subject.kernel;
    if (item.line == 1) {
      target = open({is_users ? "source-" + stem_of(request.source) : "kernel-" + kernel,
                     TargetKind::kernel,
                     split,
                     {},
                     kernel,
                     request.source,
                     request.op,
                     request.rule,
                     request.guard,
                     compiled.module,
                     compiled.numbers,
                     request.compile,
                     request.is_strided});
    }
    const Rule& rule = item.subject.space.own();
    add(target, {item.file, is_users ? compiled.line : item.line, rule.text, rule.text, rule.op->name, "",
                 is_users ? 100 : 6});
  }
}

void TargetList::add_own_code() {
  const auto add_one = [&](const char* name, TargetKind kind, const char* property) {
    add(open({name, kind}), {name, 1, property, property, "", "", 100});
  };
  add_one("redistribute", TargetKind::redistribute, "moving a tensor between placements keeps it");
  add_one("plan", TargetKind::plan, "a plan, carried out, gives the dense result");
  add_one("parser-rules", TargetKind::rule_parser, "any text is read as rules, or gets a clear error");
  add_one("parser-ptx", TargetKind::ptx_parser, "any text is read as PTX, or gets a clear error");
  add_one("parser-claims", TargetKind::claim_parser, "any text is read as claims, or gets a clear error");
}

void TargetList::keep_if(const std::function<bool(size_t)>& wanted) {
  TargetList kept;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!wanted(i)) continue;
    kept.targets.push_back(std::move(targets[i]));
    kept.positions.push_back(std::move(positions[i]));
  }
  *this = std::move(kept);
}

void TargetList::keep_matching(const std::vector<std::string>& patterns) {
  std::vector<bool> matched(targets.size(), patterns.empty());
  for (const std::string& pattern : patterns) {
    bool any = false;
    for (size_t i = 0; i < targets.size(); ++i) {
      if (fnmatch(pattern.c_str(), targets[i].name.c_str(), 0) == 0) any = matched[i] = true;
    }
    if (!any)
      throw InputError("spmdcheck: --only: no target matches " + in_quotes(pattern) + "; --list names them");
  }
  keep_if([&](size_t i) { return matched[i]; });
}

void TargetList::keep_share(int index, int count) {
  const size_t shares = std::min<size_t>(count, targets.size());
  keep_if([&](size_t i) { return i % shares == index % shares; });
}

uint64_t TargetList::digest() const {
  uint64_t hash = 0;
  for (const TargetSpec& target : targets) {
    hash = derive_seed(hash, fingerprint(target.name));
    for (const TargetSubject& subject : target.subjects) hash = derive_seed(hash, fingerprint(subject.shown));
  }
  return hash;
}

}  // namespace spmdcheck::detail
