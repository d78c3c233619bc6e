#include "spmdcheck/kernels/analysis/streams.h"

#include <algorithm>

namespace spmdcheck::emulator {
namespace {

void join(StreamClock& into, const StreamClock& other) {
  into.resize(std::max(into.size(), other.size()));
  for (size_t i = 0; i < other.size(); ++i) into[i] = std::max(into[i], other[i]);
}

}  // namespace

size_t Streams::create(bool is_blocking, std::string_view site) {
  streams_.push_back({is_blocking, site});
  return streams_.size() - 1;
}

const StreamClock& Streams::reach(size_t stream) {
  Stream& own = streams_[stream];
  own.clock.resize(streams_.size());
  join(own.clock, host_);
  if (own.is_blocking) join(own.clock, streams_[kDefault].clock);
  for (const Stream& other : streams_) {
    if (stream == kDefault && other.is_blocking) join(own.clock, other.clock);
  }
  return own.clock;
}

void Streams::wait(size_t stream, const StreamClock& clock) { join(streams_[stream].clock, clock); }

void Streams::wait_on_host(const StreamClock& clock) { join(host_, clock); }

StreamClock Streams::everything() const {
  StreamClock all;
  for (const Stream& stream : streams_) join(all, stream.clock);
  return all;
}

void Streams::begin(Time now, size_t stream, std::string_view what, std::string_view site) {
  reach(stream);
  Stream& own = streams_[stream];
  own.times.push_back(now);
  works_.push_back({now, stream, own.clock[stream]++, what, site});
  horizon_ = now;
  for (size_t other = 0; other < streams_.size(); ++other) {
    const std::vector<Time>& times = streams_[other].times;
    if (own.clock[other] < times.size()) horizon_ = std::min(horizon_, times[own.clock[other]]);
  }
}

const Streams::Work& Streams::work_at(Time time) const {
  return *std::prev(std::ranges::upper_bound(works_, time, {}, &Work::began));
}

const Streams::Work* Streams::unfinished_at(Time time) const {
  const Work& work = work_at(time);
  return work.stream < host_.size() && work.number < host_[work.stream] ? nullptr : &work;
}

const Streams::Work* Streams::unordered_at(Time time) const {
  if (time < horizon_) return nullptr;
  const Work& work = work_at(time);
  return work.number < streams_[current().stream].clock[work.stream] ? nullptr : &work;
}

std::string Streams::text_of(const Work& work) const {
  const std::string stream = work.stream == kDefault ? "the default stream"
                             : work.stream == kCallers
                                 ? "call.stream()"
                                 : "the stream made at " + std::string(streams_[work.stream].site);
  return std::string(work.what) + (work.site.empty() ? "" : " at ") + std::string(work.site) + ", on " +
         stream;
}

}  // namespace spmdcheck::emulator
