// A corpus on disk: a folder for each target, and `findings/` with the inputs that have failed. Files are
// named by their content and appear whole, so any number of campaigns can share one.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace spmdcheck::detail {

struct CorpusEntry {
  std::string name;
  std::string bytes;

  static void fields(auto& self, auto& visit) { visit(self.name, self.bytes); }
};

/// Holds a folder against other processes, if it was free, for as long as this one lives.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  explicit operator bool() const { return file_ >= 0; }

 private:
  int file_;
};

class Corpus {
 public:
  /// Throws InputError if `root` cannot be a folder. A later failure to write goes to `warn`, once, and the
  /// campaign goes on.
  Corpus(std::string root, std::function<void(const std::string&)> warn);

  /// Whether the last write succeeded.
  bool is_writable() const { return is_writable_; }
  int64_t size_of(const std::string& target) const;
  void add(const std::string& target, const std::vector<CorpusEntry>& entries);

  std::vector<std::string> failed_inputs(const std::string& target) const;
  void add_failed_input(const std::string& target, const std::string& input);
  void drop_failed_input(const std::string& target, const std::string& input) const;

  /// One run of libFuzzer on a target's folder. It writes only to a scratch folder.
  class Loan {
   public:
    Loan(const Corpus& corpus, const std::string& target);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    std::vector<std::string> arguments() const;
    std::vector<CorpusEntry> new_entries() const;
    /// Removes the entries that libFuzzer read and had no use for. It must have read them all.
    void prune() const;

   private:
    std::string folder_;
    std::string scratch_;
    FolderLock scratch_lock_;
    /// Two runs could each find the other's entry needless, so only one at a time prunes.
    FolderLock pruning_lock_;
    std::vector<std::string> lent_;
  };

 private:
  std::string failed_path(const std::string& target, const std::string& input) const;
  void write(const std::string& path, std::string_view bytes, bool durably);

  std::string root_;
  std::function<void(const std::string&)> warn_;
  bool is_writable_ = true;
};

}  // namespace spmdcheck::detail
