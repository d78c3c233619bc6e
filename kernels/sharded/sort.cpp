// Along a sharded dim: sort each piece, find exactly where every sorted piece must be cut so that each rank
// gets its own share of the result, swap the parts in one all_to_all, and sort what arrives. Equal keys are
// dealt out and received in rank order, so the result is stable.
#include <cstring>

#include "spmdcheck/kernels/sharded/sharded.h"

namespace spmdcheck::detail {
namespace {

class ShardedSort {
 public:
  ShardedSort(const RankShare& share, Communicator& group, const Selection& selection)
      : share_(share),
        group_(group),
        selection_(selection),
        input_(selection.input),
        lanes_(input_.shape, selection.dim),
        extents_(share.extents(0, selection.dim, group)),
        borders_(lanes_.count() * (group.size() - 1)),
        position_type_(input_.global_shape[selection.dim] > INT32_MAX || input_.dtype == DType::int64
                           ? DType::int64
                           : DType::int32),
        values_(share.device, numel(input_.shape) * width_of(input_.dtype)),
        positions_(share.device, numel(input_.shape) * 8) {}

  void run() {
    share_.kernels.sort({input_, selection_.dim, selection_.descending, like_input(values_),
                         piece_at(positions_.data(), DType::int64, input_.shape)});
    find_cuts(splitters());
    swap_parts();
    Selection last = selection_;
    last.input = like_input(values_);
    last.origins = positions_.data<int64_t>();
    share_.kernels.sort(last);
  }

 private:
  Piece like_input(const DeviceBuffer& buffer) const {
    return piece_at(buffer.data(), input_.dtype, input_.shape);
  }

  /// A border is where, in one lane, one rank's share of the result ends. This many elements come before it.
  int64_t before(int64_t border) const { return extents_[border % (group_.size() - 1) + 1].offset; }

  /// How many keys are at most each probe: in all the pieces together, or in each piece in turn.
  std::vector<int64_t> count(const std::vector<uint64_t>& probes, Exchange how) {
    const int64_t size = std::ssize(probes);
    const int width = width_of(position_type_);
    Bytes bytes(size * width * (how == Exchange::all_gather ? group_.size() : 1));
    const DeviceBuffer keys(share_.device, probes);
    const DeviceBuffer own(share_.device, size * width);
    const DeviceBuffer all(share_.device, std::ssize(bytes));
    share_.kernels.count_keys(like_input(values_), selection_.dim, selection_.descending,
                              keys.data<uint64_t>(), size / lanes_.count(),
                              piece_at(own.data(), position_type_, {size}));
    if (how == Exchange::all_gather) {
      group_.all_gather(own.data(), all.data(), size, position_type_);
    } else {
      group_.all_reduce(own.data(), all.data(), size, position_type_, Reduction::sum);
    }
    share_.device.download(bytes.data(), all.data(), bytes.size());
    std::vector<int64_t> counts(bytes.size() / width);
    for (size_t i = 0; i < counts.size(); ++i) std::memcpy(&counts[i], &bytes[i * width], width);
    return counts;
  }

  /// For each border, the least key with enough elements at or below it, found digit by digit.
  std::vector<uint64_t> splitters() {
    std::vector<uint64_t> keys(borders_);
    std::vector<uint64_t> probes(borders_ * kProbes);
    for (int shift = 8 * width_of(input_.dtype) - kBitsPerRound; shift >= 0; shift -= kBitsPerRound) {
      for (size_t i = 0; i < probes.size(); ++i)
        probes[i] = keys[i / kProbes] + ((i % kProbes + 1) << shift) - 1;
      const std::vector<int64_t> counts = count(probes, Exchange::all_reduce);
      for (int64_t i = 0; i < std::ssize(counts); ++i) {
        if (counts[i] < before(i / kProbes)) keys[i / kProbes] += uint64_t{1} << shift;
      }
    }
    return keys;
  }

  /// Each piece gives all its keys below the splitter, and then the first ranks give enough equal ones.
  void find_cuts(const std::vector<uint64_t>& keys) {
    std::vector<uint64_t> probes;
    for (const uint64_t key : keys) probes.insert(probes.end(), {key - 1, key});
    const std::vector<int64_t> counts = count(probes, Exchange::all_gather);
    cuts_.resize(borders_ * group_.size());
    for (int64_t border = 0; border < borders_; ++border) {
      const auto at = [&](int rank) { return rank * borders_ + border; };
      int64_t wanted = before(border);
      for (int rank = 0; rank < group_.size(); ++rank)
        wanted -= cuts_[at(rank)] = keys[border] == 0 ? 0 : counts[2 * at(rank)];
      for (int rank = 0; rank < group_.size(); ++rank) {
        const int64_t equal = std::min(wanted, counts[2 * at(rank) + 1] - cuts_[at(rank)]);
        cuts_[at(rank)] += equal;
        wanted -= equal;
      }
    }
  }

  /// The part of one sorted lane of rank `from` that goes to rank `to`.
  Extent part(int from, int to, int64_t lane) const {
    const int last = group_.size() - 1;
    const int64_t at = from * borders_ + lane * last + to;
    const int64_t begin = to == 0 ? 0 : cuts_[at - 1];
    return {begin, (to == last ? extents_[from].size : cuts_[at]) - begin};
  }

  /// The messages that this rank sends or receives. Each is positions, and then values.
  struct Messages {
    std::vector<int64_t> words;
    int64_t bytes = 0;
    std::vector<Run> positions;
    std::vector<Run> values;
  };

  Messages lay_out(bool sending) const {
    const int position_width = width_of(position_type_);
    const int width = width_of(input_.dtype);
    Messages messages;
    std::vector<int64_t> filled(lanes_.count());
    for (int other = 0; other < group_.size(); ++other) {
      const auto size_in = [&](int64_t lane) {
        return (sending ? part(group_.rank(), other, lane) : part(other, group_.rank(), lane)).size;
      };
      int64_t total = 0;
      for (int64_t lane = 0; lane < lanes_.count(); ++lane) total += size_in(lane);
      const int64_t values_begin = messages.bytes + 8 * words_for(total * position_width);
      for (int64_t lane = 0, packed = 0; lane < lanes_.count(); ++lane) {
        const int64_t size = size_in(lane);
        const int64_t in_lane = lanes_.start(lane) + filled[lane] * lanes_.inner;
        const auto run = [&](int64_t tensor_at, int64_t message_at, int64_t add) {
          return sending ? Run{tensor_at, message_at, size, lanes_.inner, 1}
                         : Run{message_at, tensor_at, size, 1, lanes_.inner, add};
        };
        if (size == 0) continue;
        messages.positions.push_back(
            run(in_lane * 8, messages.bytes + packed * position_width, extents_[other].offset));
        messages.values.push_back(run(in_lane * width, values_begin + packed * width, 0));
        filled[lane] += size;
        packed += size;
      }
      messages.bytes +=
          8 * messages.words.emplace_back(words_for(total * position_width) + words_for(total * width));
    }
    return messages;
  }

  /// Leaves what arrives in `values_`, and its global indices in `positions_`.
  void swap_parts() {
    const int position_width = width_of(position_type_);
    const int width = width_of(input_.dtype);
    const Messages out = lay_out(true);
    const Messages in = lay_out(false);
    const DeviceBuffer sent(share_.device, out.bytes);
    const DeviceBuffer received(share_.device, in.bytes);
    copy_runs(share_, positions_.data(), 8, sent.data(), position_width, out.positions);
    copy_runs(share_, values_.data(), width, sent.data(), width, out.values);
    group_.all_to_all(sent.data(), out.words, received.data(), in.words, DType::int64);
    copy_runs(share_, received.data(), position_width, positions_.data(), 8, in.positions);
    copy_runs(share_, received.data(), width, values_.data(), width, in.values);
  }

  const RankShare& share_;
  Communicator& group_;
  const Selection& selection_;
  const Piece& input_;
  Lanes lanes_;
  std::vector<Extent> extents_;
  int64_t borders_;
  /// Counts and positions travel in half the bytes where they can. int64 keys always take the wide path,
  /// which no test could reach by size.
  DType position_type_;
  DeviceBuffer values_;
  DeviceBuffer positions_;
  /// [rank, border]: how many elements of that rank's lane come before the border.
  std::vector<int64_t> cuts_;
};

}  // namespace

void run_sort(const RankShare& share) {
  const int dim = share.attr<int>("dim");
  const int last = share.call.output_count - 1;
  const Piece& input = share.input(0);
  const Selection selection{input, dim, share.attr<bool>("descending"), last > 0 ? share.output(0) : Piece{},
                            share.output(last)};
  Communicator group = share.world.along(share.axes_sharding(0, dim, dim));
  if (group.size() == 1 || Lanes(input.shape, dim).count() == 0) return share.kernels.sort(selection);
  ShardedSort(share, group, selection).run();
}

}  // namespace spmdcheck::detail
