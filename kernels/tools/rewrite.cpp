// Usage: spmdcheck_rewrite IN OUT. The build runs the built-in kernels through this.
#include <fstream>
#include <iostream>
#include <sstream>

#include "spmdcheck/kernels/source/source.h"

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::invalid_argument("usage: spmdcheck_rewrite IN OUT");
    std::stringstream text;
    text << std::ifstream(argv[1]).rdbuf();
    const std::string rewritten = spmdcheck::detail::rewrite_cuda(text.str());
    return text && (std::ofstream(argv[2]) << rewritten << std::flush) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
