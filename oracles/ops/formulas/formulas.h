// The built-in ops' formulas. Each is a second statement of its op, which shares nothing with the oracle.
#pragma once

namespace spmdcheck {

class FormulaCall;
void elementwise_formula(FormulaCall& call);  // NOLINT(readability-redundant-declaration)

namespace detail::formulas {

using Statement = void(FormulaCall&);

// selecting.cpp
Statement activation, where, masked_fill, item, to, bucketize;

// indexing.cpp
Statement gather, gather_backward, scatter, scatter_add, scatter_reduce, index_select, index_add, index_put,
    embedding, embedding_backward;

// ordering.cpp
Statement topk, sort, topk_backward, sort_backward;

// moving.cpp
Statement t, transpose, flip, permute, expand, select, slice, slice_backward, roll, tril, pad;
Statement reshape, squeeze, unsqueeze, split, cat, stack;

// reducing.cpp
Statement sum, mean, prod, all, any, logsumexp, var, vector_norm, amax, amin, argmax, argmin;
Statement cumsum, softmax, log_softmax, softmax_backward, log_softmax_backward;

// normalizing.cpp
Statement layer_norm, layer_norm_backward, rms_norm, rms_norm_backward, group_norm, batch_norm, instance_norm,
    instance_norm_backward;
Statement nll_loss, cross_entropy, nll_loss_backward;

// multiplying.cpp
Statement mm, bmm, matmul, addmm, linear, conv, conv_backward, max_pool, attention, attention_backward;

}  // namespace detail::formulas
}  // namespace spmdcheck
