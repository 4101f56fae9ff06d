// Which devices the plugin offers, for made-up lists of ONNX Runtime's and of CUDA's.
#include <array>
#include <map>

#include "support.h"

namespace lissom::ort {
namespace {

using testing::ElementsAre;
using testing::Key;

constexpr uint32_t kNvidia = 0x10DE;
constexpr uint32_t kAmd = 0x1002;
constexpr int kNoDevice = 100;
constexpr int kUnknownError = 999;

class Devices : public PluginTest {
 protected:
  void TearDown() override {
    offered_.clear();
    for (OrtEpFactory* factory : factories_) EXPECT_EQ(ReleaseEpFactory(factory), nullptr);
    for (OrtHardwareDevice* device : listed_) Ort::GetEpApi().ReleaseHardwareDevice(device);
  }

  const OrtHardwareDevice* list(OrtHardwareDeviceType type, uint32_t vendor, const char* bus_id) {
    Ort::KeyValuePairs metadata;
    if (bus_id != nullptr) metadata.Add("pci_bus_id", bus_id);
    // Its id is a product's, and happens to be a valid ordinal.
    Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(type, vendor, 0, "any", metadata,
                                                           &listed_.emplace_back()));
    return listed_.back();
  }
  const OrtHardwareDevice* list_gpu(const char* bus_id, uint32_t vendor = kNvidia) {
    return list(OrtHardwareDeviceType_GPU, vendor, bus_id);
  }

  // The hardware behind each device that is offered, by its name.
  std::map<std::string, const OrtHardwareDevice*> offer() {
    std::array<OrtEpFactory*, 4> made{};
    size_t count = 0;
    Ort::ThrowOnError(CreateEpFactories("any", &host(), nullptr, made.data(), made.size(), &count));
    factories_.assign(made.begin(), made.begin() + count);
    for (OrtEpFactory* factory : factories_) {
      std::array<OrtEpDevice*, 8> devices{};
      Ort::ThrowOnError(factory->GetSupportedDevices(factory, listed_.data(), listed_.size(),
                                                     devices.data(), devices.size(), &count));
      for (size_t i = 0; i < count; ++i) offered_.emplace_back(devices[i]);
    }
    std::map<std::string, const OrtHardwareDevice*> hardware;
    for (const Ort::EpDevice& device : offered_) {
      EXPECT_TRUE(hardware.emplace(device.EpMetadata().GetValue("device"), device.Device()).second);
    }
    return hardware;
  }

  std::vector<Ort::EpDevice> offered_;

 private:
  std::vector<OrtHardwareDevice*> listed_;
  std::vector<OrtEpFactory*> factories_;
};

TEST_F(Devices, OnlyNvidiasGpusAreClaimed) {
  fake_cuda::machine().bus_ids = {"0000:65:00.0"};
  const auto* cpu = list(OrtHardwareDeviceType_CPU, kAmd, nullptr);
  list_gpu("0000:65:00.0", kAmd);
  list(OrtHardwareDeviceType_NPU, kNvidia, "0000:65:00.0");
  const auto* gpu = list_gpu("0000:65:00.0");
  EXPECT_THAT(offer(), ElementsAre(std::pair("cpu", cpu), std::pair("cuda:0", gpu)));
}

TEST_F(Devices, OrdinalsComeFromBusIdsWhateverTheOrder) {
  fake_cuda::machine().bus_ids = {"0000:CA:00.0", "0000:17:00.0", "0001:17:00.0"};
  const auto* third = list_gpu("0001:17:00.0");
  const auto* first = list_gpu("0000:ca:00.0");
  const auto* second = list_gpu("00000000:17:00.0");
  EXPECT_THAT(offer(), ElementsAre(Key("cpu"), std::pair("cuda:0", first),
                                   std::pair("cuda:1", second), std::pair("cuda:2", third)));
  for (int ordinal = 0; ordinal < 3; ++ordinal) {
    const Ort::EpDevice& device = offered_[ordinal];
    EXPECT_EQ(device.EpOptions().GetValue("device_id"), std::to_string(ordinal));
    for (const auto type : {OrtDeviceMemoryType_DEFAULT, OrtDeviceMemoryType_HOST_ACCESSIBLE}) {
      EXPECT_EQ(device.GetMemoryInfo(type).GetDeviceId(), ordinal);
      EXPECT_EQ(device.GetMemoryInfo(type).GetVendorId(), kNvidia);
    }
  }
}

TEST_F(Devices, AGpuThatCudaHidesIsNotOffered) {
  fake_cuda::machine().bus_ids = {"0000:65:00.0"};
  list_gpu("0000:17:00.0");
  const auto* visible = list_gpu("0000:65:00.0");
  list_gpu("0000:ca:00.0");
  EXPECT_THAT(offer(), ElementsAre(Key("cpu"), std::pair("cuda:0", visible)));
}

TEST_F(Devices, AGpuThatIsNotListedGetsADeviceOfItsOwn) {
  fake_cuda::machine().bus_ids = {"0000:65:00.0"};
  const auto* nameless = list_gpu(nullptr);
  const auto* garbled = list_gpu("unknown");
  const Ort::ConstHardwareDevice made(offer().at("cuda:0"));
  EXPECT_TRUE(made != nameless && made != garbled);
  EXPECT_EQ(made.Type(), OrtHardwareDeviceType_GPU);
  EXPECT_EQ(made.VendorId(), kNvidia);
  EXPECT_STREQ(made.Metadata().GetValue("pci_bus_id"), "0000:65:00.0");
}

TEST_F(Devices, SlicesOfOneCardAreEachOffered) {
  fake_cuda::machine().bus_ids = {"0000:65:00.0", "0000:65:00.0"};
  const auto* card = list_gpu("0000:65:00.0");
  const auto offered = offer();
  EXPECT_EQ(offered.at("cuda:0"), card);
  EXPECT_NE(offered.at("cuda:1"), card);
}

TEST_F(Devices, ManyGpusLeaveRoomForTheCpu) {
  fake_cuda::machine().bus_ids.assign(9, "0000:65:00.0");
  const auto offered = offer();
  EXPECT_EQ(offered.size(), 9);
  EXPECT_TRUE(offered.contains("cpu") && offered.contains("cuda:7"));
}

TEST_F(Devices, ASessionGetsTheMemoryOfItsOwnGpu) {
  fake_cuda::machine().bus_ids = {"0000:65:00.0", "0000:17:00.0"};
  const Registration registration;
  Ort::Session session = open_session(model_for_gpu(false), "cuda:1");
  EXPECT_EQ(session.GetMemoryInfoForInputs().at(0).GetDeviceId(), 1);
  check_on_gpu(session, false, 2, {1});
  EXPECT_THAT(
      failure_of([] { open_session(model_for_gpu(false), "cuda:1", {{"device_id", "0"}}); }),
      HasSubstr("device_id is 0, but the session has Lissom's device cuda:1"));
}

TEST_F(Devices, NoGpuIsALineInTheLog) {
  for (const fake_cuda::Machine& machine :
       {fake_cuda::Machine{.init_result = kNoDevice}, fake_cuda::Machine{.bus_ids = {}}}) {
    fake_cuda::machine() = machine;
    std::string log;
    on_log = [&](const std::string& line) { log += line; };
    const Registration registration;
    EXPECT_THAT(log, HasSubstr("CUDA sees no GPU, so Lissom offers only the CPU"));
    EXPECT_THROW(lissom_device(env(), "cuda:0"), std::runtime_error);
    Ort::Session session = open_session(model_to_compile(), "cpu");
    check_compiled(session, 2);
    on_log = nullptr;
  }
}

TEST_F(Devices, AFailingCallOfCudaIsAnError) {
  const auto registering = [] { return failure_of([] { const Registration registration; }); };
  fake_cuda::machine() = {.init_result = kUnknownError};
  EXPECT_THAT(registering(), HasSubstr("cuInit failed"));
  fake_cuda::machine() = {.count_result = kUnknownError};
  EXPECT_THAT(registering(), HasSubstr("cuDeviceGetCount failed"));
  fake_cuda::machine() = {.bus_ids = {""}};
  EXPECT_THAT(registering(), HasSubstr("cuDeviceGetPCIBusId failed"));
}

// A host of that age has none of the functions that the plugin would go on to call.
TEST_F(Devices, AnOldHostIsRefusedThroughItsOldestApi) {
  const OrtApiBase old = {[](uint32_t version) noexcept {
                            EXPECT_EQ(version, 1);
                            return host().GetApi(1);
                          },
                          []() noexcept { return "1.23.2"; }};
  const Ort::Status status(CreateEpFactories("any", &old, nullptr, nullptr, 0, nullptr));
  EXPECT_EQ(status.GetErrorMessage(),
            "Lissom needs ONNX Runtime 1.24 or newer, and this is 1.23.2");
}

}  // namespace
}  // namespace lissom::ort
