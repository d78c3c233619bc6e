// Where this machine keeps its compilers and NCCL. It need not be the one that built the program.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace spmdcheck::detail {

/// SPMDCHECK_CXX, or else the build's if it is here, or else g++ on PATH.
std::string emulator_compiler();
/// SPMDCHECK_NVCC, or else the build's if it is here, or else the one on PATH, in CUDA_HOME or in
/// /usr/local/cuda.
std::string nvcc();

/// libnccl.so.2: under SPMDCHECK_NCCL, or else where pip put it for python3, beside nvcc, or where the loader
/// looks. Throws std::runtime_error if SPMDCHECK_NCCL names a folder that lacks it.
const std::optional<std::filesystem::path>& nccl_library();

}  // namespace spmdcheck::detail
