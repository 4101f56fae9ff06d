// Looks for the candidates with which a whole model is fastest.
#pragma once

#include <map>
#include <memory>

#include "schedule/scheduler.h"
#include "tools/tune/report.h"

namespace lissom::tools {

// The model with one choice for each task, ready to run.
class Trial {
 public:
  virtual ~Trial() = default;

  virtual const std::vector<schedule::Site>& sites() const = 0;
  // One sample of the time of a run.
  virtual double time() = 0;
  // By task, what one of its calls adds to a run.
  virtual std::map<std::string, double> profile() = 0;
};

// Where a search happens.
class Testbed {
 public:
  virtual ~Testbed() = default;

  // Throws an Error if it cannot be built, or its outputs differ from those of the first trial.
  virtual std::unique_ptr<Trial> build(const schedule::Choices& choices) = 0;
  // Others keep off the device while the result lives.
  virtual std::shared_ptr<void> take_device() = 0;
  // The seconds since any fixed moment.
  virtual double now() = 0;
};

// Changes the choices of the model's tasks, to none unless others prove faster. The time starts
// once the untuned model is built, and no step begins that is not expected to end within it.
Tuning search(Testbed& testbed, schedule::Choices& choices, double seconds);

}  // namespace lissom::tools
