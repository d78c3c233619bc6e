"""Tensor, sequence, context, expert and pipeline parallel functions, marked as those of functions.py are."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from collectives import Copy, Reduce, Shift, sizes_of, summed


def start_of(size, group):
    return sum(sizes_of(size, group)[: group.rank()])


class GatherRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, fault):
        ctx.fault, pieces = fault, [torch.empty_like(x) for _ in range(dist.get_world_size())]
        dist.all_gather(pieces, x.contiguous())
        if fault == "own_first":
            pieces.insert(0, pieces.pop(dist.get_rank()))  # own_first
        return torch.cat(pieces)  # own_first

    @staticmethod
    def backward(ctx, grad):
        grad = grad.clone(memory_format=torch.contiguous_format)
        if ctx.fault != "only_splits":
            dist.all_reduce(grad)
        at = 0 if ctx.fault == "first_chunk" else dist.get_rank()  # first_chunk
        return grad.chunk(dist.get_world_size())[at].clone(), None  # only_splits first_chunk


class ScatterRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, fault):
        ctx.fault, x = fault, x.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(x, dist.ReduceOp.AVG if fault == "scatter_mean" else dist.ReduceOp.SUM)  # scatter_mean
        return x.chunk(dist.get_world_size())[dist.get_rank()].clone()  # scatter_mean

    @staticmethod
    def backward(ctx, grad):
        pieces = [torch.empty_like(grad) for _ in range(dist.get_world_size())]
        dist.all_gather(pieces, grad.contiguous())
        if ctx.fault == "reversed_pieces":
            pieces.reverse()  # reversed_pieces
        return torch.cat(pieces), None  # reversed_pieces


class Sequence:
    rule = "(S(0), R, S(0), S(1), R) -> S(0)"

    def inputs(draw):
        width, hidden = draw.size(2), draw.size(4)
        return [draw.tensor(*each) for each in ((12, width), (width,), (hidden, width), (width, hidden), (width,))]

    def reference(x, scale, up, down, bias):
        return x + F.linear(F.silu(F.linear(F.rms_norm(x, scale.shape, scale, 1e-5), up)), down) + bias

    def sharded(mesh, x, scale, up, down, bias, fault=""):
        group = mesh.get_group()
        scale = scale if fault == "local_scale" else Copy.apply(scale, group)  # local_scale
        bias = bias if fault == "local_bias" else Copy.apply(bias, group)  # local_bias
        normed = F.rms_norm(x, scale.shape, scale, 1e-5)  # local_scale
        whole = GatherRows.apply(normed, fault)  # own_first only_splits first_chunk
        hidden = F.silu(F.linear(whole, up))  # own_first
        terms = F.linear(hidden, down)
        own = ScatterRows.apply(terms, fault)  # scatter_mean reversed_pieces
        y = (normed if fault == "normed_residual" else x) + own  # normed_residual scatter_mean
        return y + bias  # local_bias


class Embedding:
    rule = "(S(0), R) -> R"

    def inputs(draw):
        table = draw.tensor(draw.size(4), draw.size(1))
        return table, draw.index(draw.size(1), into=table)

    def reference(table, tokens):
        return F.embedding(tokens, table).tanh()

    def sharded(mesh, table, tokens, fault=""):
        group, rows = mesh.get_group(), len(table)
        start = rows * group.rank() if fault == "equal_tables" else start_of(rows, group)  # equal_tables
        end = start + rows + (fault == "closed_range")  # closed_range
        outside = (tokens < start) | (tokens >= end)  # closed_range equal_tables
        local = (tokens - start).clamp(0, max(rows - 1, 0))  # equal_tables
        found = F.embedding(local, table if rows else F.pad(table, (0, 0, 0, 1)))
        if fault != "unmasked":
            found = found.masked_fill(outside[:, None], 0)  # unmasked closed_range equal_tables
        found = Reduce.apply(found, group)  # unmasked
        return found.tanh()


class CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits, target, group, fault):
        own = logits.shape[1]
        vocabulary = own if fault == "local_vocabulary" else sum(sizes_of(own, group))  # local_vocabulary
        is_target = target[:, None] - start_of(own, group) == torch.arange(own)
        top = F.pad(logits, (0, 1), value=-1e30).amax(1, keepdim=True)
        dist.all_reduce(top, dist.ReduceOp.MAX, group)
        shifted = logits - top
        exps = shifted.exp()
        local = exps.sum(1, keepdim=True)
        total = local.clone()
        dist.all_reduce(total, group=group)
        logs = shifted - total.log()
        picked = summed((logs * is_target).sum(1), group)
        smooth = logs.sum(1) / max(vocabulary, 1)  # local_vocabulary
        smooth = summed(smooth, group)
        softmax = exps / (local if fault == "local_softmax" else total)  # local_softmax
        ctx.saved = softmax, is_target, max(vocabulary, 1), fault
        return -0.9 * picked - 0.1 * smooth

    @staticmethod
    def backward(ctx, grad):
        softmax, is_target, vocabulary, fault = ctx.saved
        share = 1.0 if fault == "unsmoothed" else 0.9  # unsmoothed
        slope = softmax - share * is_target  # local_softmax unsmoothed
        slope = slope - 0.1 / vocabulary
        return slope * grad[:, None], None, None, None


class Smoothed:
    rule = "(R, S(0), R) -> R"

    def inputs(draw):
        x = draw.tensor(draw.size(1), draw.size(1))
        head = draw.tensor(draw.size(4), x.shape[1])
        return x, head, draw.index(x.shape[0], into=head)

    def reference(x, head, target):
        return F.cross_entropy(x @ head.T, target, label_smoothing=0.1)

    def sharded(mesh, x, head, target, fault=""):
        logits = Copy.apply(x, mesh.get_group()) @ head.T
        return CrossEntropy.apply(logits, target, mesh.get_group(), fault).mean()


class RingAttention:
    rule = "(S(0), S(0), S(0)) -> S(0)"

    def inputs(draw):
        width = draw.size(1)
        return [draw.tensor(12, width) for _ in range(3)]

    def reference(query, key, value):
        scores = (query + torch.arange(12)[:, None].sin()) @ key.T
        return scores.masked_fill(torch.ones(12, 12).triu(1).bool(), -1e30).softmax(1) @ value

    def sharded(mesh, query, key, value, fault=""):
        rank, ranks, rows = mesh.get_rank(), mesh.size(), len(query)
        own = torch.arange(rows) + rank * rows
        places = torch.arange(rows) if fault == "local_positions" else own  # local_positions
        query = query + places[:, None].sin()  # local_positions
        top, total, out = torch.full((rows, 1), -1e30), 0, 0
        for hop in range(ranks):
            owner = (rank + hop if fault == "wrong_owner" else rank - hop) % ranks  # wrong_owner
            theirs = torch.arange(rows) + owner * rows  # wrong_owner
            scores = query @ key.T
            scores = scores.masked_fill(theirs > own[:, None], -1e30)  # wrong_owner
            new_top = torch.maximum(top, scores.amax(1, keepdim=True)).detach()
            weights = (scores - new_top).exp()
            decay = (top - new_top).exp()
            total = total * decay + weights.sum(1, keepdim=True)
            out = out * (1 if fault == "no_rescale" else decay) + weights @ value  # no_rescale stale_values
            top = new_top
            key = Shift.apply(key, 1)
            value = Shift.apply(value, 0 if fault == "stale_values" else 1)  # stale_values
        return out / total


class Exchange(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, receive, send):
        ctx.route = send, receive
        out = x.new_empty(sum(receive), *x.shape[1:])
        dist.all_to_all_single(out, x.contiguous(), receive, send)
        return out

    @staticmethod
    def backward(ctx, grad):
        return Exchange.apply(grad, *ctx.route), None, None


class Experts:
    rule = "(S(0), R, S(0)) -> (S(0), R)"

    def inputs(draw):
        width = draw.size(1)
        return draw.tensor(draw.size(4), width), draw.tensor(width, 12), draw.tensor(12, width)

    def reference(x, router, weight):
        chances = (x @ router).softmax(1)
        gate, expert = chances.max(1)
        return (x * weight[expert]).tanh() * gate[:, None], chances.mean(0).square().sum()

    def sharded(mesh, x, router, weight, fault=""):
        group, ranks, mine = mesh.get_group(), mesh.size(), len(weight)
        router = router if fault == "local_router" else Copy.apply(router, group)  # local_router
        logits = x @ router  # local_router
        chances = logits.softmax(1)
        gate, expert = chances.max(1)
        if fault == "detached_gate":
            gate = gate.detach()  # detached_gate
        order = expert.argsort(stable=True)
        send = (expert // mine).bincount(minlength=ranks)
        receive = Exchange.apply(send, [1] * ranks, [1] * ranks).tolist()
        tokens = Exchange.apply(x[order], receive, send.tolist())
        wanted = expert if fault == "unsorted_experts" else expert[order]  # unsorted_experts
        local = Exchange.apply(wanted, receive, send.tolist()) % mine  # unsorted_experts
        results = (tokens * weight[local]).tanh()  # unsorted_experts
        back = Exchange.apply(results, send.tolist(), receive)
        back = back[order if fault == "sorted_twice" else order.argsort()]  # sorted_twice
        gate = gate[order] if fault == "sorted_gates" else gate  # sorted_gates
        y = back * gate[:, None]  # sorted_twice sorted_gates detached_gate
        if fault == "mean_load":
            load = chances.sum(0) / max(len(x), 1) / ranks  # mean_load
        else:
            load = chances.sum(0) / sum(sizes_of(len(x), group))
        load = Reduce.apply(load, group)  # mean_load
        return y, load.square().sum()


class Halo:
    rule = "(S(0), R) -> S(0)"

    def inputs(draw):
        return draw.tensor(12, width := draw.size(1)), draw.tensor(2, width)

    def reference(x, taps):
        return (F.pad(x, (0, 0, 1, 0))[:-1] * taps[0] + x * taps[1]).sin()

    def sharded(mesh, x, taps, fault=""):
        taps = Copy.apply(taps, mesh.get_group())
        edge = x[:1] if fault == "wrong_edge" else x[-1:]  # wrong_edge
        edge = edge.detach() if fault == "detached_edge" else edge  # detached_edge
        halo = Shift.apply(edge, 1)  # wrong_edge detached_edge
        halo = halo * (mesh.get_rank() > 0 or fault == "wraps_round")  # wraps_round
        before = torch.cat([halo, x[:-1]])  # wraps_round
        y = before * taps[0]
        y = y + x * taps[1]
        return y.sin()


class Moments:
    rule = "S(0) -> S(0)"

    def inputs(draw):
        return draw.tensor(draw.size(4), draw.size(1))

    def reference(x):
        return (x - x.mean(0)) / (x.var(0, unbiased=False) + 1e-3).sqrt()

    def sharded(mesh, x, fault=""):
        group = mesh.get_group()
        count = sum(sizes_of(len(x), group))
        mean = Reduce.apply(x.sum(0), group) / count
        mean = mean if fault == "local_mean_gradient" else Copy.apply(mean, group)  # local_mean_gradient
        centred = x - mean  # local_mean_gradient
        about = x - x.sum(0) / max(len(x), 1) if fault == "local_centre" else centred  # local_centre
        squares = about.square().sum(0)  # local_centre
        variance = Reduce.apply(squares, group)
        variance = variance / (count - (fault == "unbiased"))  # unbiased
        deviation = (Copy.apply(variance, group) + 1e-3).sqrt()
        return centred / deviation


class Heads:
    """All-to-all from a sharded sequence to sharded heads, and back."""

    rule = "S(0) -> S(0)"

    def inputs(draw):
        return draw.tensor(12, 12, draw.size(1))

    def reference(x):
        x = x.transpose(0, 1)
        return F.scaled_dot_product_attention(x, x, x, is_causal=True).transpose(0, 1)

    def sharded(mesh, x, fault=""):
        ranks, rows, ones = mesh.size(), len(x), [1] * mesh.size()
        x = Exchange.apply(x.unflatten(1, (ranks, -1)).transpose(0, 1), ones, ones)
        x = x.transpose(0, 1) if fault == "interleaved_rows" else x  # interleaved_rows
        x = x.flatten(0, 1).transpose(0, 1)  # interleaved_rows
        scale = (x.shape[-1] * ranks) ** -0.5 if fault == "wrong_scale" else None  # wrong_scale
        y = F.scaled_dot_product_attention(x, x, x, is_causal=True, scale=scale)  # wrong_scale interleaved_rows
        y = Exchange.apply(y.transpose(0, 1).unflatten(0, (ranks, rows)), ones, ones)
        y = y.permute(1, 2, 0, 3) if fault == "interleaved_heads" else y.transpose(0, 1)  # interleaved_heads
        return y.flatten(1, 2)  # interleaved_heads
