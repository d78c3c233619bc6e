#include <fmt/core.h>

#include <cstring>

#include "spmdcheck/kernels/backend/memory_limit.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {
namespace {

int64_t bytes_of(const Piece& piece) { return numel(piece.shape) * width_of(piece.dtype); }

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
  } catch (const FaultError& error) {
    return error.fault();
  } catch (const std::bad_alloc& error) {
    if (has_memory_limit()) return {FaultKind::broken, out_of_memory_text()};
    return {FaultKind::crash, std::string("it throws an exception: ") + error.what()};
  } catch (const CommError& error) {
    return {FaultKind::mismatch, error.what()};
  } catch (const std::exception& error) {
    return {FaultKind::crash, std::string("it throws an exception: ") + error.what()};
  } catch (...) {
    return {FaultKind::crash, "it throws something that is not a std::exception"};
  }
}

}  // namespace

RankCall::Placed::Placed(const Job& job, const std::vector<JobTensor>& tensors, Device& device, int rank) {
  for (const JobTensor& tensor : tensors) {
    const Layout& layout = layouts.emplace_back(Layout{job.mesh, tensor.placements, job.split});
    Piece& piece = pieces.emplace_back(Piece{tensor.name.c_str(), tensor.present, nullptr, tensor.dtype});
    if (!tensor.present) continue;
    piece.shape = local_shape(tensor.shape, layout, rank);
    piece.global_shape = tensor.shape;
    for (int dim = 0; dim < tensor.shape.size(); ++dim)
      piece.offsets.push_back(local_extent(tensor.shape, layout, rank, dim).offset);
    const bool is_input = !tensor.pieces.empty();
    piece.is_view = !tensor.views.empty();
    piece.data =
        buffers.emplace_back(device, piece.is_view ? std::ssize(tensor.pieces[rank]) : bytes_of(piece))
            .data();
    if (is_input) device.upload(piece.data, tensor.pieces[rank].data(), tensor.pieces[rank].size());
    // In a sampled case, what is labelled as an output must be filled to its end.
    if (!tensor.is_written || !job.emulation.is_sampled) device.label(piece, is_input && !tensor.is_written);
    if (piece.is_view) {
      piece.data = buffers.back().data() + tensor.views[rank].start * width_of(piece.dtype);
      piece.strides = tensor.views[rank].strides;
    }
  }
}

RankCall::RankCall(const Job& job, Device& device, Communicator& world, bool with_nccl)
    : job_(job),
      device_(device),
      world_(world),
      builtin_(builtin_named(job.kernel)),
      entry_(device.symbol(builtin_ != nullptr ? "spmdcheck_kernels" : "launch")),
      comm_(builtin_ == nullptr && with_nccl ? world.nccl() : nullptr),
      inputs_(job, job.inputs, device, world.rank()) {
  attrs_.reserve(job.attrs.size());
  for (const JobAttr& attr : job.attrs)
    attrs_.push_back({attr.name.c_str(), attr.is_text ? attr.text.c_str() : nullptr, attr.is_real, attr.real,
                      attr.integer});
}

void RankCall::place_outputs() {
  outputs_.reset();
  outputs_ = std::make_unique<Placed>(job_, job_.outputs, device_, world_.rank());
}

void RankCall::poison_outputs() {
  for (const Piece& piece : outputs_->pieces)
    device_.upload(piece.data, Bytes(bytes_of(piece), std::byte{kPoison}).data(), bytes_of(piece));
}

Fault RankCall::launch() { return launch(false); }
Fault RankCall::launch_gathered() { return launch(true); }

Fault RankCall::launch(bool gathers_first) {
  const CallData call{inputs_.pieces.data(),   static_cast<int>(inputs_.pieces.size()),
                      outputs_->pieces.data(), static_cast<int>(outputs_->pieces.size()),
                      attrs_.data(),           static_cast<int>(attrs_.size()),
                      device_.stream(),        world_.rank(),
                      world_.size(),           comm_};
  return caught([&] {
    if (builtin_ == nullptr) return reinterpret_cast<void (*)(const Call&)>(entry_)(Call(call));
    const std::unique_ptr<KernelSet> kernels(reinterpret_cast<MakeKernelSet*>(entry_)(device_.stream()));
    const RankShare share{device_, *kernels, world_, call, inputs_.layouts, outputs_->layouts};
    gathers_first ? run_gathered(share, *builtin_) : builtin_->run(share);
  });
}

Fault RankCall::collect(std::vector<Bytes>& outputs) const {
  outputs.clear();
  for (const Piece& piece : outputs_->pieces) {
    if (const int64_t at = device_.first_unwritten(piece); at >= 0) {
      return {FaultKind::unwritten_output,
              fmt::format("{}{} is never written", piece.name,
                          piece.shape.empty() ? "" : to_string(coordinates(piece.shape, at))),
              piece.name, at};
    }
    outputs.push_back(downloaded(device_, piece));
  }
  for (size_t i = 0; i < job_.inputs.size(); ++i) {
    if (job_.inputs[i].is_written) outputs.push_back(downloaded(device_, inputs_.pieces[i]));
  }
  return {};
}

Fault RankCall::check_inputs() const {
  for (size_t i = 0; i < job_.inputs.size(); ++i) {
    const Piece& piece = inputs_.pieces[i];
    if (!piece.present || bytes_of(piece) == 0 || job_.inputs[i].is_written) continue;
    const Bytes& given = job_.inputs[i].pieces[world_.rank()];
    Bytes now(given.size());
    const int64_t start =
        piece.is_view ? job_.inputs[i].views[world_.rank()].start * width_of(piece.dtype) : 0;
    device_.download(now.data(), static_cast<const std::byte*>(piece.data) - start, now.size());
    if (std::memcmp(now.data(), given.data(), given.size()) != 0)
      return {FaultKind::bad_access, fmt::format("it changes {}, which is an input", piece.name)};
  }
  return {};
}

Fault run_on_device(const Job& job, Device& device, Communicator& world, bool with_nccl, RankReply& reply) {
  RankCall call(job, device, world, with_nccl);
  for (int run = 0; run < job.runs; ++run) {
    call.place_outputs();
    reply.traffic.clear();
    Fault fault = call.launch();
    if (job.emulation.is_sampled ? !fault : fault.kind != FaultKind::declined) device.finish();
    if (job.emulation.is_sampled) return fault;
    const std::vector<Bytes> earlier = std::move(reply.outputs);
    if (!fault) fault = call.collect(reply.outputs);
    if (fault) return fault;
    if (run > 0 && call.builtin() != nullptr && call.builtin()->deterministic && earlier != reply.outputs)
      return {FaultKind::nondeterministic, "two runs give different bits, and it promises the same"};
  }
  return call.check_inputs();
}

}  // namespace spmdcheck::detail
