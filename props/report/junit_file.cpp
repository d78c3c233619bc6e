#include <fmt/core.h>

#include <pugixml.hpp>
#include <sstream>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

/// XML cannot hold most control characters, even escaped.
pugi::xml_node with(pugi::xml_node node, const JunitFile::Attributes& attributes) {
  for (const auto& [name, value] : attributes) node.append_attribute(name.c_str()) = printable(value).c_str();
  return node;
}

std::string text_of(const pugi::xml_document& document) {
  std::ostringstream stream;
  document.save(stream, "", pugi::format_no_declaration | pugi::format_indent);
  return stream.str();
}

}  // namespace

JunitFile::JunitFile(std::string path) : path_(std::move(path)), cases_(scratch_file()) {
  const AtomicFile probe(path_);
}

void JunitFile::add(const Attributes& test, const std::vector<Element>& elements) {
  pugi::xml_document document;
  pugi::xml_node node = with(document.append_child("testcase"), test);
  ++tests_;
  for (const auto& [tag, attributes, text] : elements) {
    const pugi::xml_node child = with(node.append_child(tag.c_str()), attributes);
    if (!text.empty()) child.text() = text.c_str();
    failures_ += tag == "failure" ? 1 : 0;
    skipped_ += tag == "skipped" ? 1 : 0;
  }
  write_all(cases_.get(), text_of(document), "a scratch file");
}

void JunitFile::commit(const std::string& name, double seconds, const Attributes& properties) {
  pugi::xml_document document;
  with(document.append_child(pugi::node_declaration), {{"version", "1.0"}, {"encoding", "UTF-8"}});
  const Attributes counts = {
      {"name", name},  {"tests", std::to_string(tests_)},     {"failures", std::to_string(failures_)},
      {"errors", "0"}, {"skipped", std::to_string(skipped_)}, {"time", fmt::format("{:.3f}", seconds)}};
  pugi::xml_node suites = with(document.append_child("testsuites"), counts);
  pugi::xml_node list = with(suites.append_child("testsuite"), counts).append_child("properties");
  for (const auto& [key, value] : properties) {
    if (!value.empty()) with(list.append_child("property"), {{"name", key}, {"value", value}});
  }
  const std::string frame = text_of(document);
  const size_t end = frame.rfind("</testsuite>");
  AtomicFile file(path_);
  file.write(frame.substr(0, end));
  file.append(cases_.get());
  file.write(frame.substr(end));
  file.commit();
}

}  // namespace spmdcheck::detail
