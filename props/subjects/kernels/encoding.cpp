#include "spmdcheck/kernels/backend/reduce.h"
#include "spmdcheck/oracles/registry/registry.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"

namespace spmdcheck::detail {
namespace {

template <class Format>
using Wide = std::conditional_t<std::is_floating_point_v<decltype(Format::decode({}))>, double, int64_t>;

std::optional<JobAttr> attr_of(const Case& c, const AttrSpec& spec) {
  const AttrValue* value = c.attrs.find(spec.name);
  JobAttr attr{spec.name};
  if (const auto* flag = std::get_if<bool>(value)) {
    attr.integer = *flag ? 1 : 0;
  } else if (const auto* integer = std::get_if<int64_t>(value)) {
    const int ndim = c.inputs[0].value_or(Operand{}).type.shape.size();
    attr.integer = *integer + (names_dims(spec.kind) && *integer < 0 ? dim_count(spec.kind, ndim) : 0);
  } else if (const auto* real = std::get_if<double>(value)) {
    attr.is_real = true;
    attr.real = *real;
  } else if (const auto* text = std::get_if<std::string>(value)) {
    attr.is_text = true;
    attr.text = *text;
  } else {
    return std::nullopt;
  }
  return attr;
}

}  // namespace

Bytes encode(const Tensor& tensor) {
  Bytes bytes(tensor.numel() * byte_size(tensor.dtype()));
  with_format(tensor.dtype(), [&]<class Format>(Format) {
    std::byte* at = bytes.data();
    for (const Wide<Format> value : tensor.values<Wide<Format>>()) {
      using Narrow = std::conditional_t<std::is_same_v<Format, Float16> || std::is_same_v<Format, BFloat16>,
                                        double, decltype(Format::decode({}))>;
      const auto bits = Format::encode(static_cast<Narrow>(value));
      std::memcpy(at, &bits, sizeof bits);
      at += sizeof bits;
    }
  });
  return bytes;
}

Tensor decode(const Bytes& bytes, const Shape& shape, DType dtype) {
  Tensor tensor(shape, dtype);
  if (std::ssize(bytes) != tensor.numel() * byte_size(dtype))
    throw std::logic_error("a tensor came back with the wrong size");
  with_format(dtype, [&]<class Format>(Format) {
    const std::byte* at = bytes.data();
    for (Wide<Format>& value : tensor.values<Wide<Format>>()) {
      decltype(Format::encode({})) bits{};
      std::memcpy(&bits, at, sizeof bits);
      value = Format::decode(bits);
      at += sizeof bits;
    }
  });
  return tensor;
}

Job outline_job(const Claim& claim, const OutputTypes& outputs) {
  Job job;
  job.mesh = claim.mesh;
  job.split = claim.split;
  for (const AttrSpec& spec : claim.op->attrs) {
    if (auto attr = attr_of(claim, spec)) job.attrs.push_back(std::move(*attr));
    const auto* list = std::get_if<Shape>(claim.attrs.find(spec.name));
    for (int i = 0; list != nullptr && i < list->size(); ++i) {
      const bool wraps = spec.kind == AttrKind::permutation && (*list)[i] < 0;
      job.attrs.push_back({.name = spec.name + "[" + std::to_string(i) + "]",
                           .integer = (*list)[i] + (wraps ? list->size() : 0)});
    }
  }
  Claim outline{claim.op, claim.attrs, claim.mesh, claim.split, {}, claim.outputs, ""};
  for (size_t i = 0; i < claim.inputs.size(); ++i) {
    const std::optional<Operand>& input = claim.inputs[i];
    JobTensor& tensor = job.inputs.emplace_back(JobTensor{claim.op->inputs[i].name});
    outline.inputs.emplace_back();
    if (!input) continue;
    outline.inputs.back() = Operand{input->type, input->placements};
    tensor = {tensor.name, true, input->type.dtype, input->type.shape, input->placements};
  }
  for (const TensorType& type : outputs) {
    const size_t o = job.outputs.size();
    job.outputs.push_back({claim.op->outputs[o], true, type.dtype, type.shape, claim.outputs[o]});
  }
  job.claim = to_json(outline);
  return job;
}

Job job_of(const Case& c, const Outputs& dense) {
  OutputTypes types;
  for (const Tensor& output : dense) types.push_back(output.type());
  Job job = outline_job(c, types);
  const Pieces pieces = split_inputs(c);
  for (size_t i = 0; i < pieces.size(); ++i) {
    for (const Tensor& piece : pieces[i]) job.inputs[i].pieces.push_back(encode(piece));
  }
  return job;
}

Pieces outputs_of(const Job& job, const Reply& reply) {
  Pieces outputs(job.outputs.size());
  for (size_t o = 0; o < outputs.size(); ++o) {
    const JobTensor& whole = job.outputs[o];
    for (int rank = 0; rank < std::ssize(reply.ranks); ++rank) {
      const Shape shape = local_shape(whole.shape, {job.mesh, whole.placements, job.split}, rank);
      outputs[o].push_back(decode(reply.ranks[rank].outputs.at(o), shape, whole.dtype));
    }
  }
  return outputs;
}

}  // namespace spmdcheck::detail
