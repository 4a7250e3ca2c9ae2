// The helper threads. One caller borrows them at a time; any other works alone meanwhile.
#pragma once

namespace opsmith {

class Job {
 public:
  // Runs on helper `thread`, counted from 1. A helper that wakes too late is never called.
  virtual void help(int thread, char* scratch) = 0;

 protected:
  ~Job() = default;
};

class Pool;

// Offers a job to up to `helpers` threads. Call finished() until it is true before the job ends.
class Crew {
 public:
  Crew(Job& job, int helpers);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  // Withdraws the offers that were not taken, and says whether the other helpers are done.
  bool finished();

  // True in the child of a fork, where the helpers and their part of the work are gone.
  bool lost() const;

 private:
  Pool* pool_ = nullptr;
  int helpers_ = 0;
};

// Tells the CPU that this is a busy wait.
void relax();

}  // namespace opsmith
