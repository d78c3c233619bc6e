#include <fmt/core.h>

#include <cerrno>
#include <filesystem>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/sources/sources.h"

namespace spmdcheck::detail {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxRuleBytes = size_t{64} << 20;
constexpr std::string_view kBom = "\xEF\xBB\xBF";

std::string cannot_read(const std::string& path, std::error_code cause = {errno, std::generic_category()}) {
  return fmt::format("{}: cannot read it: {}", printable(path), cause.message());
}

std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with(kBom) ? kBom.size() : 0);
}

}  // namespace

Source Source::of_rules(std::string name, std::string text, int64_t first_line) {
  Source source(std::move(name), Kind::rules);
  source.text_ = std::move(text);
  source.first_line_ = first_line;
  return source;
}

Source Source::of_claims(std::string name, std::string_view text) {
  Source source(std::move(name), Kind::claim_lines);
  source.spool_ = scratch_file();
  write_all(source.spool_.get(), text, "a scratch file");
  return source;
}

std::vector<Source> Source::catalog() {
  std::vector<Source> sources;
  for (const Resource& file : catalog_files())
    sources.push_back(of_rules(std::string(file.name), std::string(file.bytes)));
  return sources;
}

std::optional<Source::Kind> Source::kind_by_ending(const std::string& path) {
  std::string ending = fs::path(path).extension();
  for (char& c : ending) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (ending == ".rules") return Kind::rules;
  if (ending == ".jsonl") return Kind::claim_lines;
  return ending == ".json" ? std::optional(Kind::claim_values) : std::nullopt;
}

std::optional<Source> Source::of_file(const std::string& path, const ErrorSink& errors) {
  const File opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  const std::string head = file != nullptr ? read_up_to(file, 4096) : "";
  if (file == nullptr || std::ferror(file) != 0) {
    errors(cannot_read(path));
    return std::nullopt;
  }
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) {
    errors(printable(path) + ":1:1: this file is UTF-16; save it as UTF-8");
    return std::nullopt;
  }
  if (head.find('\0') != std::string::npos) {
    errors(printable(path) + ":1:1: this is not UTF-8 text: it has NUL bytes");
    return std::nullopt;
  }
  const std::string_view start = without_bom(head);
  const size_t first = start.find_first_not_of(" \t\r\n");
  const bool looks_like_json =
      first != std::string_view::npos && (start[first] == '{' || start[first] == '[');
  Source source(path, kind_by_ending(path).value_or(looks_like_json ? Kind::claim_values : Kind::rules));
  if (std::error_code ignored; path != "-" && fs::is_regular_file(path, ignored)) return source;

  if (source.holds_rules()) {
    source.text_ = head + read_up_to(file, kMaxRuleBytes);
  } else {
    source.spool_ = scratch_file();
    write_all(source.spool_.get(), head, "a scratch file");
    copy_rest(file, source.spool_.get(), "a scratch file");
  }
  return source;
}

std::vector<Source> Source::at_path(const std::string& path, const ErrorSink& errors, bool may_be_empty) {
  std::vector<std::string> paths = {path};
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    // It passes over what is hidden, so that saved failures are not checked with the project.
    paths = files_under(
        path, [&](const std::string& file, std::error_code cause) { errors(cannot_read(file, cause)); });
    std::erase_if(paths, [](const std::string& file) { return !kind_by_ending(file); });
    if (paths.empty() && !may_be_empty)
      errors(printable(path) + ": no rules or claims here: it has no .rules, .jsonl or .json files");
  }
  std::vector<Source> sources;
  for (const std::string& file : paths) {
    if (auto source = of_file(file, errors)) sources.push_back(std::move(*source));
  }
  return sources;
}

std::shared_ptr<std::FILE> Source::open(const ErrorSink& errors) const {
  std::shared_ptr<std::FILE> file = spool_ ? spool_ : File(std::fopen(name_.c_str(), "rb"));
  const auto seek = [&](size_t to) { return std::fseek(file.get(), static_cast<long>(to), SEEK_SET) == 0; };
  if (file && seek(0) && seek(read_up_to(file.get(), kBom.size()) == kBom ? kBom.size() : 0)) return file;
  errors(cannot_read(name_));
  return nullptr;
}

void Source::read_text(const ErrorSink& errors, const std::function<void(const Excerpt&)>& take) const {
  std::error_code unknown;
  const size_t size = text_ ? text_->size() : fs::file_size(name_, unknown);
  if (!unknown && size > kMaxRuleBytes) {
    errors(printable(name_) + ":1:1: past the limit of 64 MiB a rule file");
  } else if (text_) {
    take({name_, first_line_, 1, without_bom(*text_)});
  } else if (const auto file = open(errors)) {
    const std::string text = read_up_to(file.get(), kMaxRuleBytes);
    if (std::ferror(file.get()) != 0) errors(cannot_read(name_));
    take({name_, 1, 1, text});
  }
}

void Source::read_rules(const ErrorSink& errors, const std::function<void(Rule)>& take) const {
  read_text(errors, [&](const Excerpt& text) { for_each_rule(text, errors, take); });
}

void Source::read_claims(const ErrorSink& errors, const std::function<void(const Excerpt&)>& take) const {
  if (const auto file = open(errors))
    for_each_claim_text(file.get(), name_, kind_ == Kind::claim_lines, errors, take);
}

std::vector<Rule> Source::all_rules() const {
  std::vector<Rule> rules;
  read_rules(throw_error, [&](Rule rule) { rules.push_back(std::move(rule)); });
  return rules;
}

std::vector<Rule> catalog_rules(const Op& op) {
  std::vector<Rule> rules;
  for (const Source& source : Source::catalog()) {
    for (Rule& rule : source.all_rules()) {
      if (rule.op == &op) rules.push_back(std::move(rule));
    }
  }
  return rules;
}

}  // namespace spmdcheck::detail
