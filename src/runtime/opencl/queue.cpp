#include "runtime/opencl/queue.h"

#include <utility>

#include "base/error.h"
#include "runtime/opencl/images.h"

namespace lissom::runtime::opencl {
namespace {

class Arguments {
 public:
  explicit Arguments(cl_kernel kernel) : kernel_(kernel) {}

  void add(cl_mem memory) { set(sizeof(cl_mem), static_cast<const void*>(&memory)); }
  void add(const Location& place) {
    add(place.buffer);
    set(sizeof place.offset, &place.offset);
  }
  void add_size(int64_t size) {
    const auto narrow = static_cast<cl_int>(size);
    set(sizeof narrow, &narrow);
  }
  // OpenCL has no empty memory.
  void add_shared(int64_t bytes) { set(std::max<int64_t>(bytes, 16), nullptr); }

 private:
  void set(size_t bytes, const void* value) {
    check(api().clSetKernelArg(kernel_, next_++, bytes, value), "pass an argument to a kernel");
  }

  cl_kernel kernel_;
  cl_uint next_ = 0;
};

// For each of the program's buffers that is an image, the last launch that is given it.
std::map<int, const SizedLaunch*> last_uses(SizedProgram& program) {
  std::map<int, const SizedLaunch*> uses;
  if (program.textures().empty()) return uses;
  for (const SizedLaunch& launch : program.launches()) {
    for (const Address& address : launch.step->addresses) {
      if (address.space == Space::Buffer && program.textures()[address.index].is_image)
        uses[address.index] = &launch;
    }
  }
  return uses;
}

double seconds_of(cl_event event) {
  const auto moment = [&](cl_profiling_info which) {
    cl_ulong nanoseconds = 0;
    check(api().clGetEventProfilingInfo(event, which, sizeof nanoseconds, &nanoseconds, nullptr),
          "time a kernel");
    return nanoseconds;
  };
  return static_cast<double>(moment(CL_PROFILING_COMMAND_END) -
                             moment(CL_PROFILING_COMMAND_START)) /
         1e9;
}

class OpenClQueue final : public Queue {
 public:
  OpenClQueue(const Device& device, Gpu& gpu, const Kernels& kernels,
              const ConstantImages& constants)
      : device_(device),
        gpu_(gpu),
        kernels_(kernels),
        constants_(constants),
        queue_(gpu.make_queue()),
        device_status_(gpu.allocate(sizeof status_)),
        pool_(gpu, device.info.images) {
    gpu_.fill(queue_.get(), device_status_.get(), 0, sizeof status_);
  }

  ~OpenClQueue() override { api().clFinish(queue_.get()); }

  int32_t* status() override { return &status_; }

  void admit(const SizedLaunch& launch) override {
    const auto threads =
        static_cast<int64_t>(number_of<size_t>(gpu_.id(), CL_DEVICE_MAX_WORK_GROUP_SIZE));
    const auto bytes =
        static_cast<int64_t>(number_of<cl_ulong>(gpu_.id(), CL_DEVICE_LOCAL_MEM_SIZE));
    if (launch.step->threads <= threads && launch.shared_bytes <= bytes) return;
    fail_at(launch.step->origin, str("kernel {} needs {} threads and {} bytes of shared memory, "
                                     "and the device has {} and {}",
                                     device_.program.code[launch.step->kernel].name,
                                     launch.step->threads, launch.shared_bytes, threads, bytes));
  }

  void use(Stream /*stream*/) override {}
  void copy(void* to, const void* from, int64_t bytes) override {
    gpu_.copy(queue_.get(), to, from, bytes);
  }
  void fill(void* to, uint8_t byte, int64_t bytes) override {
    gpu_.fill(queue_.get(), to, byte, bytes);
  }

  bool launch(SizedProgram& program) override {
    enqueue(program, queue_.get(), nullptr);
    return false;
  }

  // Reading the status waits for all that came before.
  void drain() override {
    int32_t failure = 0;
    copy(&failure, device_status_.get(), sizeof failure);
    if (failure == 0) return;
    status_ = failure;
    fill(device_status_.get(), 0, sizeof failure);
  }

  void leave() override { wait(); }

  void wait() override {
    drain();
    if (std::exchange(has_launched_, false)) pool_.trim();
  }

  Completion completion() const override {
    return [](void* /*stream*/) {};
  }

  std::vector<double> time(SizedProgram& program, int repeats) override {
    drain();
    const Owned<cl_command_queue> timed = gpu_.make_queue(CL_QUEUE_PROFILING_ENABLE);
    std::vector<std::vector<double>> samples(program.launches().size());
    for (int repeat = 0; repeat < repeats; ++repeat) {
      std::vector<Owned<cl_event>> events;
      enqueue(program, timed.get(), &events);
      check(api().clFinish(timed.get()), "finish a run");
      for (size_t i = 0; i < events.size(); ++i) samples[i].push_back(seconds_of(events[i].get()));
    }
    std::vector<double> seconds(samples.size());
    std::ranges::transform(samples, seconds.begin(), median);
    return seconds;
  }

 private:
  struct Operand {
    Location place;
    bool is_texture = false;
    cl_mem image = nullptr;  // Null for a texture that is too large.
  };

  void enqueue(SizedProgram& program, cl_command_queue queue,
               std::vector<Owned<cl_event>>* events) {
    has_launched_ = true;
    pool_.give_back_all();
    images_.assign(program.textures().size(), nullptr);
    const auto last = last_uses(program);
    for (const SizedLaunch& launch : program.launches()) {
      std::vector<Operand> operands(launch.step->addresses.size());
      for (size_t i = 0; i < operands.size(); ++i) {
        operands[i] = operand_for(program, launch.step->addresses[i], launch.arguments[i], queue);
      }
      cl_event event = nullptr;
      start(launch, operands, queue, events != nullptr ? &event : nullptr);
      if (events != nullptr) events->emplace_back(event);
      for (const Address& address : launch.step->addresses) {
        const auto use = last.find(address.index);
        if (address.space == Space::Buffer && use != last.end() && use->second == &launch)
          pool_.give_back(images_[address.index]);
      }
    }
  }

  // An address that is in no buffer is that of an empty array, or of an image.
  Operand operand_for(const SizedProgram& program, const Address& address, int64_t argument,
                      cl_command_queue queue) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* pointer = reinterpret_cast<const void*>(argument);
    const Location place = gpu_.locate(pointer).value_or(Location());
    const int number = address.index;
    if (address.space == Space::Constant && device_.program.constant_textures.contains(number)) {
      return {place, true, constants_.contains(number) ? constants_.at(number).get() : nullptr};
    }
    if (address.space != Space::Buffer || program.textures().empty()) return {place};
    const SizedTexture& texture = program.textures()[number];
    if (texture.is_image && images_[number] == nullptr) {
      images_[number] = pool_.take(texture, place);
      if (device_.options.poison) poison(images_[number], texture, queue);
    }
    return {place, texture.texel_bytes > 0, images_[number]};
  }

  static void poison(cl_mem image, const SizedTexture& texture, cl_command_queue queue) {
    std::array<cl_uint, 4> ones{};
    ones.fill(CL_UINT_MAX >> (32 - 2 * texture.texel_bytes));
    const std::array<size_t, 3> corner{};
    std::array<size_t, 3> size{};
    std::ranges::copy(texture.size, size.begin());
    check(api().clEnqueueFillImage(queue, image, ones.data(), corner.data(), size.data(), 0,
                                   nullptr, nullptr),
          "fill an image");
  }

  void start(const SizedLaunch& launch, std::span<const Operand> operands, cl_command_queue queue,
             cl_event* event) {
    const bool spills = std::ranges::any_of(
        operands, [](const Operand& each) { return each.is_texture && each.image == nullptr; });
    Owned<cl_kernel>& kernel = made_[{launch.step->kernel, spills}];
    if (!kernel) kernel = kernels_.make_kernel(launch.step->kernel, spills);

    Arguments arguments(kernel.get());
    for (const Operand& operand : operands) {
      if (operand.is_texture) arguments.add(operand.image != nullptr ? operand.image : stand_in());
      arguments.add(operand.image != nullptr ? Location{nullptr, -1} : operand.place);
    }
    for (size_t i = 0; i < launch.step->sizes.size(); ++i)
      arguments.add_size(launch.arguments[operands.size() + i]);
    arguments.add(gpu_.locate(device_status_.get()).value_or(Location()).buffer);
    arguments.add_size(launch.arguments.back());
    arguments.add_shared(launch.shared_bytes);

    const std::array<size_t, 3> group = {static_cast<size_t>(launch.step->threads), 1, 1};
    std::array<size_t, 3> all{};
    std::ranges::transform(launch.grid, group, all.begin(), std::multiplies());
    const cl_int status = api().clEnqueueNDRangeKernel(queue, kernel.get(), 3, nullptr, all.data(),
                                                       group.data(), 0, nullptr, event);
    if (status != CL_SUCCESS)
      check(status, "run the kernel " + device_.program.code[launch.step->kernel].name);
  }

  // An image cannot be null, even where a kernel will not touch it.
  cl_mem stand_in() {
    if (!stand_in_) stand_in_ = make_image(gpu_, {16, {1, 1, 1}});
    return stand_in_.get();
  }

  const Device& device_;
  const Gpu& gpu_;
  const Kernels& kernels_;
  const ConstantImages& constants_;
  Owned<cl_command_queue> queue_;
  int32_t status_ = 0;  // What the device's held when work was last waited for.
  std::shared_ptr<void> device_status_;
  std::map<std::pair<int, bool>, Owned<cl_kernel>> made_;  // By number, and whether it spills.
  ImagePool pool_;
  std::vector<cl_mem> images_;  // Of the buffers of the stretch at hand.
  Owned<cl_mem> stand_in_;
  bool has_launched_ = false;
};

}  // namespace

std::unique_ptr<Queue> make_queue(const Device& device, Gpu& gpu, const Kernels& kernels,
                                  const ConstantImages& constants) {
  return std::make_unique<OpenClQueue>(device, gpu, kernels, constants);
}

}  // namespace lissom::runtime::opencl
