#include "spmdcheck/kernels/detail/run/rank_run.h"

#include <fmt/core.h>

#include <deque>

#include "spmdcheck/kernels/detail/sharded/forms.h"

namespace spmdcheck::detail {
namespace {

int64_t bytes_of(const Piece& piece) { return numel(piece.shape) * width_of(piece.dtype); }

/// One rank's pieces of some tensors, on its device.
struct Placed {
  Placed(const Job& job, const std::vector<JobTensor>& tensors, Device& device, int rank) {
    for (const JobTensor& tensor : tensors) {
      const Layout& layout = layouts.emplace_back(Layout{job.mesh, tensor.placements, job.split});
      Piece& piece = pieces.emplace_back(Piece{tensor.name.c_str(), tensor.present, nullptr, tensor.dtype});
      if (!tensor.present) continue;
      piece.shape = local_shape(tensor.shape, layout, rank);
      piece.global_shape = tensor.shape;
      for (int dim = 0; dim < tensor.shape.size(); ++dim)
        piece.offsets.push_back(local_extent(tensor.shape, layout, rank, dim).offset);
      piece.data = buffers.emplace_back(device, bytes_of(piece)).data();
      const bool is_input = !tensor.pieces.empty();
      if (is_input) device.upload(piece.data, tensor.pieces[rank].data(), bytes_of(piece));
      device.label(piece, is_input);
    }
  }

  std::deque<DeviceBuffer> buffers;
  std::vector<Piece> pieces;
  std::vector<Layout> layouts;
};

Bytes downloaded(Device& device, const Piece& piece) {
  Bytes bytes(bytes_of(piece));
  device.download(bytes.data(), piece.data, bytes.size());
  return bytes;
}

template <class F>
Fault caught(const F& kernel) {
  try {
    kernel();
    return {};
  } catch (const Declined& error) {
    return {FaultKind::declined, error.what()};
  } catch (const CommError& error) {
    return {FaultKind::mismatch, error.what()};
  } catch (const std::exception& error) {
    return {FaultKind::crash, std::string("it throws an exception: ") + error.what()};
  } catch (...) {
    return {FaultKind::crash, "it throws something that is not a std::exception"};
  }
}

Fault collect(Device& device, const std::vector<Piece>& outputs, std::vector<Bytes>& results) {
  results.clear();
  for (const Piece& piece : outputs) {
    if (const int64_t at = device.first_unwritten(piece); at >= 0) {
      return {FaultKind::unwritten_output,
              fmt::format("{}{} is never written", piece.name,
                          piece.shape.empty() ? "" : to_string(coordinates(piece.shape, at)))};
    }
    results.push_back(downloaded(device, piece));
  }
  return {};
}

const BuiltinKernel* builtin_named(std::string_view name) {
  for (const BuiltinKernel& kernel : builtin_kernels()) {
    if (kernel.name == name) return &kernel;
  }
  return nullptr;
}

}  // namespace

Fault run_on_device(const Job& job, Device& device, Communicator& world, bool with_nccl, RankReply& reply) {
  const BuiltinKernel* builtin = builtin_named(job.kernel);
  void* entry = device.symbol(builtin != nullptr ? "spmdcheck_kernels" : "launch");
  ncclComm* comm = builtin == nullptr && with_nccl ? world.nccl() : nullptr;
  std::vector<AttrData> attrs;
  attrs.reserve(job.attrs.size());
  for (const JobAttr& attr : job.attrs)
    attrs.push_back({attr.name.c_str(), attr.is_text ? attr.text.c_str() : nullptr, attr.is_real, attr.real,
                     attr.integer});

  const Placed inputs(job, job.inputs, device, world.rank());
  for (int run = 0; run < job.runs; ++run) {
    const Placed outputs(job, job.outputs, device, world.rank());
    const CallData call{inputs.pieces.data(),  static_cast<int>(inputs.pieces.size()),
                        outputs.pieces.data(), static_cast<int>(outputs.pieces.size()),
                        attrs.data(),          static_cast<int>(attrs.size()),
                        device.stream(),       world.rank(),
                        world.size(),          comm};
    reply.traffic.clear();
    Fault fault = caught([&] {
      if (builtin == nullptr) return reinterpret_cast<void (*)(const Call&)>(entry)(Call(call));
      const std::unique_ptr<KernelSet> kernels(reinterpret_cast<MakeKernelSet*>(entry)(device.stream()));
      builtin->run({device, *kernels, world, call, inputs.layouts, outputs.layouts});
    });
    if (fault.kind != FaultKind::declined) device.finish();
    const std::vector<Bytes> earlier = std::move(reply.outputs);
    if (!fault) fault = collect(device, outputs.pieces, reply.outputs);
    if (fault) return fault;
    if (run > 0 && builtin != nullptr && builtin->deterministic && earlier != reply.outputs)
      return {FaultKind::nondeterministic, "two runs give different bits, and it promises the same"};
  }
  for (size_t i = 0; i < job.inputs.size(); ++i) {
    const Piece& piece = inputs.pieces[i];
    if (piece.present && downloaded(device, piece) != job.inputs[i].pieces[world.rank()])
      return {FaultKind::bad_access, fmt::format("it changes {}, which is an input", piece.name)};
  }
  return {};
}

}  // namespace spmdcheck::detail
